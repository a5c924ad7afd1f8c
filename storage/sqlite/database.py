"""SQLite behind the portable SQL: a connection each for writes, look-ups and reports."""

import asyncio
import contextlib
import os
import sqlite3
from collections.abc import Sequence
from functools import cache
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from storage.interfaces import StoreError
from storage.sql.database import EVENT_COLUMNS, Row, Statement, marks, slices
from storage.sqlite import schema
from storage.sqlite.connection import Connection, check_library, fetch
from storage.sqlite.reports import Reports
from storage.sqlite.scrubber import Scrubber
from storage.sqlite.writer import Writer

ROWS_PER_INSERT = 64


def create_private(path: Path) -> None:
    """Make an empty file that only this user can read. SQLite's side files take its mode."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


@cache
def _insert(width: int, count: int) -> str:
    values = ",".join([f"({marks(width)})"] * count)
    return f"INSERT INTO events ({', '.join(EVENT_COLUMNS[:width])}) VALUES {values}"


class SqliteDatabase:
    """A `Database` in one SQLite file."""

    now_ms = "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)"

    def __init__(self, path: Path) -> None:
        self._writer = Writer(path)
        self._lookups = Connection(path)
        self._reports = Reports(path)
        self._scrubber = Scrubber(path, self._writer)
        self._watching: asyncio.Task[None] | None = None

    @classmethod
    async def open(cls, path: Path) -> "SqliteDatabase":
        check_library()
        database = cls(path)
        try:
            await database._start(path)
        except BaseException as error:
            database._end()
            if isinstance(error, OSError | sqlite3.Error):
                raise StoreError(error.strerror if isinstance(error, OSError) else str(error)) from error
            raise
        return database

    async def _start(self, path: Path) -> None:
        if path.is_dir():
            raise StoreError(f"it is a folder; name a file, such as {path / 'runic.db'}")
        if not path.exists():
            with contextlib.suppress(FileExistsError):
                create_private(path)
        await self._writer
        await self._writer.prepare()
        for connection in (self._lookups, *self._reports.connections):
            await connection
        self._watching = asyncio.create_task(self._scrubber.watch())

    async def lookup(self, sql: str, args: Sequence[Any] = ()) -> Sequence[Row]:
        return await self._lookups.run(fetch, sql, args)

    async def read(self, *statements: Statement) -> list[Sequence[Row]]:
        return await self._reports.read(statements)

    async def write(self, *statements: Statement) -> list[Sequence[Row]]:
        return await self._writer.write(statements)

    async def erase(self, *statements: Statement) -> list[Sequence[Row]]:
        return await self._writer.erase(statements)

    def busy(self) -> bool:
        return self._writer.progress.busy

    def insert_events(self, rows: Sequence[Row]) -> list[Statement]:
        # Many rows to a statement: `executemany` would fight the event loop for the GIL on every row.
        return [
            (_insert(width, len(some)), list(chain.from_iterable(some)))
            for width, run in groupby(rows, len)
            for some in slices(list(run), ROWS_PER_INSERT)
        ]

    async def scrub(self) -> None:
        await self._scrubber.scrub()

    async def vacuum(self) -> None:
        await self._writer.vacuum()
        await self.scrub()  # The file shrinks when the log is copied into it.

    async def size(self) -> int:
        return self._writer.room.used_bytes()

    async def faults(self) -> list[str]:
        (report,) = await self.read(("PRAGMA integrity_check(5)", ()))
        guards = await self._lookups.run(schema.missing_guards)
        return [f"the file is damaged: {line}" for (line,) in report if line != "ok"] + [
            f"the guard {name} was removed or altered" for name in guards
        ]

    async def close(self) -> None:
        try:
            if self._watching:
                self._watching.cancel()
            await self._scrubber.catch_up()
        finally:
            self._end()

    def _end(self) -> None:
        for connection in (*self._reports.connections, self._lookups, self._writer):
            connection.end()
