"""SQLite behind the portable SQL: a connection each for writes, look-ups and reports."""

import asyncio
import contextlib
import os
import sqlite3
import time
from collections.abc import Sequence
from functools import cache
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from storage.interfaces import StoreError
from storage.sql.database import EVENT_COLUMNS, Row, Statement, marks, slices
from storage.sqlite import schema
from storage.sqlite.connection import BUSY_TIMEOUT_S, Connection

ROWS_PER_INSERT = 64
REPORT_CONNECTIONS = 3


def _fetch(connection: sqlite3.Connection, sql: str, args: Sequence[Any]) -> list[Row]:
    return connection.execute(sql, args).fetchall()


def _transact(connection: sqlite3.Connection, begin: str, statements: Sequence[Statement]) -> list[Any]:
    if len(statements) == 1:
        return [_fetch(connection, *statements[0])]
    with connection:
        connection.execute(begin)
        return [_fetch(connection, sql, args) for sql, args in statements]


def _prepare_for_writing(connection: sqlite3.Connection) -> None:
    schema.migrate(connection)
    # Changing the journal mode does not wait for a lock, and processes may start together.
    give_up = time.monotonic() + BUSY_TIMEOUT_S
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                raise
            time.sleep(0.01)
    connection.executescript(
        """
        PRAGMA synchronous = NORMAL;
        PRAGMA secure_delete = ON;
        PRAGMA temp_store = MEMORY;
        PRAGMA cache_size = -8192;
        PRAGMA wal_autocheckpoint = 4000;
        PRAGMA journal_size_limit = 33554432;
        """
    )


def create_private(path: Path) -> None:
    """Make an empty file that only this user can read. SQLite's side files take its mode."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


@cache
def _insert(width: int, count: int) -> str:
    values = ",".join([f"({marks(width)})"] * count)
    return f"INSERT INTO events ({', '.join(EVENT_COLUMNS[:width])}) VALUES {values}"


class SqliteDatabase:
    now_ms = "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)"

    def __init__(self, path: Path) -> None:
        self._writer = Connection(path)
        self._lookups = Connection(path)
        self._reports = [Connection(path) for _ in range(REPORT_CONNECTIONS)]
        self._idle: asyncio.LifoQueue[Connection] = asyncio.LifoQueue()

    @classmethod
    async def open(cls, path: Path) -> "SqliteDatabase":
        database = cls(path)
        try:
            if path.is_dir():
                raise StoreError(f"it is a folder; name a file, such as {path / 'runic.db'}")
            if not path.exists():
                with contextlib.suppress(FileExistsError):
                    create_private(path)
            await database._writer
            await database._writer.run(_prepare_for_writing)
            await database._lookups
            for connection in database._reports:
                await connection
                database._idle.put_nowait(connection)
        except (OSError, sqlite3.Error, StoreError) as error:
            await database.close()
            raise StoreError(error.strerror if isinstance(error, OSError) else str(error)) from error
        return database

    async def lookup(self, sql: str, args: Sequence[Any] = ()) -> Sequence[Row]:
        return await self._lookups.run(_fetch, sql, args)

    async def read(self, *statements: Statement) -> list[Sequence[Row]]:
        connection = await self._idle.get()
        try:
            return await connection.run(_transact, "BEGIN", statements)
        finally:
            self._idle.put_nowait(connection)

    async def write(self, *statements: Statement) -> list[Sequence[Row]]:
        return await self._writer.run(_transact, "BEGIN IMMEDIATE", statements)

    def insert_events(self, rows: Sequence[Row]) -> list[Statement]:
        # Many rows to a statement: `executemany` would fight the event loop for the GIL on every row.
        return [
            (_insert(width, len(some)), list(chain.from_iterable(some)))
            for width, run in groupby(rows, len)
            for some in slices(list(run), ROWS_PER_INSERT)
        ]

    async def scrub(self) -> None:
        """`secure_delete` clears the file; the write-ahead log still holds the old pages until emptied."""
        ((busy, _, _),) = await self._writer.run(_fetch, "PRAGMA wal_checkpoint(TRUNCATE)", ())
        if busy:
            raise StoreError("the entries are deleted, but a long read keeps a copy in the log; delete again")

    async def faults(self) -> list[str]:
        (report,) = await self.read(("PRAGMA integrity_check(5)", ()))
        guards = await self._lookups.run(schema.missing_guards)
        return [f"the file is damaged: {line}" for (line,) in report if line != "ok"] + [
            f"the guard {name} was removed or altered" for name in guards
        ]

    async def close(self) -> None:
        for connection in (*self._reports, self._lookups, self._writer):
            await connection.close()
