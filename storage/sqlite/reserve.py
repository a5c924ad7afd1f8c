"""Refuses writes just short of a full disk, and keeps a spare file, so that entries can still be erased.

Erased pages go through the write-ahead log, which is stuck if the file has no room for what it holds.
So writes stop a little short of a full disk, the log is copied at once, and a spare file holds room.
"""

import contextlib
import os
import shutil
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from storage.sqlite.connection import fetch, is_full
from storage.sqlite.wal import WriteAheadLog, file_size

TIGHT_BYTES = 256 * 2**20
MARGIN_BYTES = 256 * 2**10
"""For bookkeeping: SQLite's shared memory, and the pages of indexes that a write touches."""
COPIES = 3
"""A new page takes room in the log, in the file and in the spare."""
LARGEST_SPARE_BYTES = TIGHT_BYTES // COPIES
NO_LIMIT = 2**30 - 1


class DiskReserve:
    """The free space beside a store's file, and the spare file that holds some of it."""

    def __init__(self, path: Path, log: WriteAheadLog) -> None:
        self._file = path.resolve()
        self._folder = self._file.parent
        self._log = log
        self._spare = Path(f"{self._file}-spare")

    def free_bytes(self) -> int:
        try:
            return shutil.disk_usage(self._folder).free
        except OSError:
            return TIGHT_BYTES

    @property
    def is_tight(self) -> bool:
        return self.free_bytes() < TIGHT_BYTES

    @contextlib.contextmanager
    def limit_growth(self, connection: sqlite3.Connection) -> Iterator[None]:
        """Make the block's write fail as on a full disk if the store would outgrow its room."""
        ((page_bytes,),) = fetch(connection, "PRAGMA page_size")
        allowed = file_size(self._file) + max(0, self.free_bytes() - MARGIN_BYTES) // COPIES
        fetch(connection, f"PRAGMA max_page_count = {max(1, allowed // page_bytes)}")
        try:
            yield
        except sqlite3.Error as error:
            if is_full(error):
                with contextlib.suppress(sqlite3.Error):
                    self._log.empty(connection)  # What was refused may have swollen it.
            raise
        finally:
            fetch(connection, f"PRAGMA max_page_count = {NO_LIMIT}")
        with contextlib.suppress(sqlite3.Error, OSError):  # The write itself is committed.
            self.grow_file(connection)
            self._grow_spare(min(self._log.size + MARGIN_BYTES, LARGEST_SPARE_BYTES))

    def grow_file(self, connection: sqlite3.Connection) -> None:
        """Give the file its new pages, before a write that fails can fill the disk with log."""
        ((needed,),) = fetch(
            connection, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        )
        if needed > file_size(self._file):
            self._log.checkpoint(connection)

    def _grow_spare(self, wanted: int) -> None:
        """Hold the log's size: it was enough to write every entry, so it is enough to erase any one."""
        missing = wanted - file_size(self._spare)
        if 0 < missing <= self.free_bytes() - MARGIN_BYTES:
            with open(self._spare, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as spare:
                spare.write(os.urandom(missing))  # Some file systems would compress zeros.

    def release_spare(self) -> None:
        with contextlib.suppress(OSError):
            self._spare.unlink()

    def review_spare(self) -> None:
        """Remove the spare if opening the store needs its room, or if there is plenty."""
        if not MARGIN_BYTES // 2 <= self.free_bytes() < TIGHT_BYTES:
            self.release_spare()
