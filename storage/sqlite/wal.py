"""The write-ahead log: flushing it to disk, copying it into the file, and emptying it.

SQLite before 3.51.3 has a race, the "WAL-reset bug" of its wal.html. A checkpoint reads the log's header,
another connection restarts the log and commits, and the checkpoint then marks the new pages as copied
although they are not. Only a writer can restart the log, so every checkpoint here runs under the write lock.
That rules out SQLite's automatic checkpoints, and also its TRUNCATE mode, which goes on without that lock
if it is busy. The checkpoint of the last connection to close is safe, since it locks the whole file.
"""

import os
import sqlite3
import threading
from pathlib import Path

from storage.sqlite.connection import connect, fetch
from storage.sqlite.schema import APPLICATION_ID

LIMIT_BYTES = 16 * 2**20
"""A restart cuts the log to this size, so a larger one is due for a checkpoint."""
FLUSH_EVERY_S = 0.25
HEADER_BYTES = 32 + 24
"""Of the log and of its first page."""


def file_size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


class WriteAheadLog:
    """A store's log. Its methods take the connection that writes, and run on that one's thread."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self.path = Path(f"{store.resolve()}-wal")
        self.unflushed = False
        """Set after a commit that was not flushed, which a thread then does."""
        self._checkpointer: sqlite3.Connection | None = None
        self._closed = threading.Event()
        self._flusher = threading.Thread(target=self._keep_flushing, name="runic-flush", daemon=True)
        self._flusher.start()

    @property
    def size(self) -> int:
        return file_size(self.path)

    def _keep_flushing(self) -> None:
        while not self._closed.wait(FLUSH_EVERY_S):
            self._flush()

    def _flush(self) -> None:
        if self.unflushed:
            self.unflushed = False
            # Closing a file drops a process's locks on it, but SQLite takes none on the log.
            try:
                with self.path.open("r+b", buffering=0) as log:
                    os.fsync(log)
            except OSError:
                self.unflushed = True

    def checkpoint(self, writer: sqlite3.Connection) -> bool:
        """Copy the log into the file. Return False if a reader still needs the file's old pages."""
        # A connection cannot checkpoint within its own transaction, so a second one does.
        self._checkpointer = self._checkpointer or connect(self._store)
        writer.execute("BEGIN IMMEDIATE")
        try:
            ((busy, pages, copied),) = fetch(self._checkpointer, "PRAGMA wal_checkpoint(PASSIVE)")
        finally:
            writer.rollback()
        return not busy and pages == copied

    def empty(self, writer: sqlite3.Connection) -> bool:
        """Leave only the file's header page in the log. Return False if a reader or writer prevents it."""
        if not self.checkpoint(writer):
            return False
        fetch(writer, "PRAGMA journal_size_limit = 0")
        try:
            # Any commit now restarts and cuts the log. This one changes nothing.
            fetch(writer, f"PRAGMA application_id = {APPLICATION_ID}")
        finally:
            fetch(writer, f"PRAGMA journal_size_limit = {LIMIT_BYTES}")
        return self.size <= HEADER_BYTES + int(fetch(writer, "PRAGMA page_size")[0][0])

    def close(self) -> None:
        self._closed.set()
        self._flusher.join()
        self._flush()
        if self._checkpointer:
            self._checkpointer.close()
