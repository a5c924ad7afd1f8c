"""The connection that writes. It waits for the lock by itself, so that it can say what it is waiting for."""

import contextlib
import sqlite3
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from storage.sql.database import Row, Statement
from storage.sql.progress import Progress
from storage.sqlite import schema
from storage.sqlite.connection import BUSY_TIMEOUT_S, Connection, fetch, is_full, is_locked
from storage.sqlite.room import Room
from storage.sqlite.scrubber import empty_log

LOCK_TRY_MS = 25
WORK_S = 30.0
"""How long a write that has the lock may take before the disk is taken for stuck."""

T = TypeVar("T")


class Writer(Connection):
    """Makes every change to the file, one transaction at a time."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.progress = Progress()
        self._log = Path(f"{path.resolve()}-wal")
        self.room = Room(path)
        self._locked_out = False

    async def prepare(self) -> None:
        self.room.review()
        await self.run(self._prepare)

    async def write(self, statements: Sequence[Statement]) -> list[Sequence[Row]]:
        with self.progress.writing():
            return await self.run(self._write_sparingly if self.room.tight else self._write, statements)

    async def erase(self, statements: Sequence[Statement]) -> list[Sequence[Row]]:
        with self.progress.writing():
            return await self.run(self._erase, statements)

    async def vacuum(self) -> None:
        await self.run(self._vacuum)

    def _prepare(self, connection: sqlite3.Connection) -> None:
        connection.execute("PRAGMA secure_delete = ON")
        self._with_lock(lambda: schema.migrate(connection))
        self._with_lock(lambda: connection.execute("PRAGMA journal_mode = WAL"))
        connection.executescript(
            f"""
            PRAGMA synchronous = NORMAL;
            PRAGMA temp_store = MEMORY;
            PRAGMA cache_size = -8192;
            PRAGMA wal_autocheckpoint = 4000;
            PRAGMA journal_size_limit = 33554432;
            PRAGMA busy_timeout = {LOCK_TRY_MS};
            """
        )

    def _write(self, connection: sqlite3.Connection, statements: Sequence[Statement]) -> list[Sequence[Row]]:
        def attempt() -> list[Sequence[Row]]:
            if len(statements) == 1 and not self._locked_out:  # It takes the lock itself, in fewer steps.
                with self.progress.working(WORK_S):
                    return [fetch(connection, *statements[0])]
            connection.execute("BEGIN IMMEDIATE")
            with self.progress.working(WORK_S), connection:
                return [fetch(connection, sql, args) for sql, args in statements]

        return self._with_lock(attempt)

    def _write_sparingly(
        self, connection: sqlite3.Connection, statements: Sequence[Statement]
    ) -> list[Sequence[Row]]:
        with self.room.rationed(connection):
            return self._write(connection, statements)

    def _erase(self, connection: sqlite3.Connection, statements: Sequence[Statement]) -> list[Sequence[Row]]:
        with contextlib.suppress(sqlite3.Error):
            self.room.settle(connection)
        try:
            return self._write(connection, statements)
        except sqlite3.Error as error:
            if not is_full(error):
                raise
        self.room.release()
        with contextlib.suppress(sqlite3.Error):
            empty_log(connection)
        return self._write(connection, statements)

    def _vacuum(self, connection: sqlite3.Connection) -> None:
        connection.execute("PRAGMA temp_store = FILE")  # It makes a copy of the whole store.
        try:
            self._with_lock(lambda: connection.execute("VACUUM"))
        finally:
            connection.execute("PRAGMA temp_store = MEMORY")

    def _log_state(self) -> tuple[int, int] | None:
        try:
            status = self._log.stat()
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size

    def _with_lock(self, attempt: Callable[[], T]) -> T:
        """A log that changes shows that whoever has the lock is at work, as another worker would be."""
        give_up = time.monotonic() + BUSY_TIMEOUT_S
        seen = None
        while True:
            try:
                result = attempt()
            except sqlite3.OperationalError as error:
                if not is_locked(error):
                    self._locked_out = False
                    raise
                state = self._log_state()
                if seen and state != seen:
                    give_up = time.monotonic() + BUSY_TIMEOUT_S
                    self.progress.note()
                seen, self._locked_out = state, True
                if self.ending or time.monotonic() > give_up:
                    raise
                time.sleep(0.001)  # Some statements do not wait for a lock at all.
            else:
                self._locked_out = False
                return result
