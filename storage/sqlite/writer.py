"""The one connection of a process that changes the file."""

import asyncio
import contextlib
import sqlite3
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from storage.interfaces import StoreError
from storage.sql.database import Row, Statement, WriteProgress
from storage.sqlite import schema, wal
from storage.sqlite.connection import BUSY_TIMEOUT_S, ThreadedConnection, fetch, is_full, is_locked
from storage.sqlite.reserve import DiskReserve

LOCK_TRY_MS = 25
WORK_S = 30.0
"""How long a write that has the lock may take before the disk is taken for stuck."""
SCRUB_TRIES = 10
SCRUB_RETRY_S = 0.02
SCRUB_WATCH_S = 0.25

T = TypeVar("T")


class WritingConnection(ThreadedConnection):
    """Commits one transaction at a time. It polls for the lock, to tell a busy store from a stuck one."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, read_only=False)
        self.progress = WriteProgress()
        self._log = wal.WriteAheadLog(path)
        self._reserve = DiskReserve(path, self._log)
        self._locked_out = False
        self._flushing = True
        self._scrub_marker = Path(f"{path.resolve()}-scrub")
        self._scrub_owed = False

    async def prepare(self) -> None:
        self._reserve.review_spare()
        await self.run(self._prepare)

    async def write(self, statements: Sequence[Statement], flush: bool) -> list[Sequence[Row]]:
        with self.progress.writing():
            return await self.run(self._write, statements, flush)

    async def erase(self, statements: Sequence[Statement]) -> list[Sequence[Row]]:
        with self.progress.writing():
            return await self.run(self._erase, statements)

    async def vacuum(self) -> None:
        await self.run(self._vacuum)

    async def scrub(self) -> None:
        """Empty the log after a delete: until then, the deleted text is in it or in the file.

        A reader that began before the delete needs that text, and waiting for it would hold up every writer.
        In that case an empty file marks the work as owed, and any process that writes to the store does it.
        """
        self._scrub_owed = True
        try:
            for _ in range(SCRUB_TRIES):
                await self.scrub_if_owed()
                if not self._scrub_owed:
                    return
                await asyncio.sleep(SCRUB_RETRY_S)
        finally:
            if self._scrub_owed:
                with contextlib.suppress(OSError):
                    self._scrub_marker.touch(0o600)

    async def keep_scrubbing(self) -> None:
        while True:
            await asyncio.sleep(SCRUB_WATCH_S)
            await self.scrub_if_owed()

    async def scrub_if_owed(self) -> None:
        marked = _file_state(self._scrub_marker)
        if not self._scrub_owed and not marked:
            return
        with contextlib.suppress(StoreError, OSError):  # It stays owed.
            if await self.run(self._log.empty):
                self._scrub_owed = False
                if marked and marked == _file_state(self._scrub_marker):  # Or a later delete renewed it.
                    self._scrub_marker.unlink()

    def shut_down(self) -> None:
        super().shut_down()
        self._log.close()

    # The rest runs on the connection's thread.

    def _prepare(self, connection: sqlite3.Connection) -> None:
        self._with_lock(lambda: schema.format_of(connection))
        connection.executescript(
            f"""
            PRAGMA secure_delete = ON;
            PRAGMA synchronous = FULL;
            PRAGMA wal_autocheckpoint = 0;
            PRAGMA journal_size_limit = {wal.LIMIT_BYTES};
            PRAGMA cache_size = -8192;
            """
        )
        self._with_lock(lambda: schema.migrate(connection))
        self._with_lock(lambda: connection.execute("PRAGMA journal_mode = WAL"))
        connection.executescript(f"PRAGMA temp_store = MEMORY; PRAGMA busy_timeout = {LOCK_TRY_MS}")

    def _commit(
        self, connection: sqlite3.Connection, statements: Sequence[Statement], flush: bool = True
    ) -> list[Sequence[Row]]:
        def attempt() -> list[Sequence[Row]]:
            if len(statements) == 1 and not self._locked_out:  # It takes the lock itself, in fewer steps.
                with self.progress.working(WORK_S):
                    return [fetch(connection, *statements[0])]
            connection.execute("BEGIN IMMEDIATE")
            with self.progress.working(WORK_S), connection:
                return [fetch(connection, sql, args) for sql, args in statements]

        if flush != self._flushing:
            connection.executescript(f"PRAGMA synchronous = {'FULL' if flush else 'NORMAL'}")
            self._flushing = flush
        results = self._with_lock(attempt)
        if not flush:
            self._log.unflushed = True
        if self._log.size > wal.LIMIT_BYTES:
            with self.progress.working(WORK_S), contextlib.suppress(sqlite3.Error):
                self._log.checkpoint(connection)  # If it fails, the next commit tries again.
        return results

    def _write(
        self, connection: sqlite3.Connection, statements: Sequence[Statement], flush: bool
    ) -> list[Sequence[Row]]:
        with self._reserve.limit_growth(connection) if self._reserve.is_tight else contextlib.nullcontext():
            return self._commit(connection, statements, flush)

    def _erase(self, connection: sqlite3.Connection, statements: Sequence[Statement]) -> list[Sequence[Row]]:
        with contextlib.suppress(sqlite3.Error):
            self._reserve.grow_file(connection)
        try:
            return self._commit(connection, statements)
        except sqlite3.Error as error:
            if not is_full(error):
                raise
        self._reserve.release_spare()
        with contextlib.suppress(sqlite3.Error):
            self._log.empty(connection)
        return self._commit(connection, statements)

    def _vacuum(self, connection: sqlite3.Connection) -> None:
        connection.execute("PRAGMA temp_store = FILE")  # It makes a copy of the whole store.
        try:
            self._with_lock(lambda: connection.execute("VACUUM"))
        finally:
            connection.execute("PRAGMA temp_store = MEMORY")

    def _with_lock(self, attempt: Callable[[], T]) -> T:
        """Repeat an attempt until it gets the lock. While the log changes, its holder is at work, so wait."""
        give_up = time.monotonic() + BUSY_TIMEOUT_S
        seen = None
        while True:
            try:
                result = attempt()
            except sqlite3.OperationalError as error:
                if not is_locked(error):
                    self._locked_out = False
                    raise
                state = _file_state(self._log.path)
                if seen and state != seen:
                    give_up = time.monotonic() + BUSY_TIMEOUT_S
                    self.progress.note()
                seen, self._locked_out = state, True
                if self.closing or time.monotonic() > give_up:
                    raise
                time.sleep(0.001)  # Some statements do not wait for a lock at all.
            else:
                self._locked_out = False
                return result


def _file_state(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
