"""SQLite behind the portable SQL: a connection each for writes, look-ups and reports."""

import asyncio
import contextlib
import os
import sqlite3
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from storage.interfaces import StoreError
from storage.sql.database import Row, Statement, inserts, placeholders
from storage.sql.event_rows import EVENT_COLUMNS
from storage.sqlite import schema
from storage.sqlite.connection import REPORT_CONNECTIONS, ReportPool, ThreadedConnection, fetch
from storage.sqlite.wal import file_size
from storage.sqlite.writer import WritingConnection


def create_private(path: Path) -> None:
    """Make an empty file that only this user can read. SQLite's side files take its mode."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


class SqliteDatabase:
    now_ms = "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)"
    rows_per_insert = 32  # `executemany` would fight the event loop for the GIL on every row.

    def __init__(self, path: Path, read_only: bool, closers: contextlib.AsyncExitStack) -> None:
        def connect_reader() -> ThreadedConnection:
            closers.callback((reader := ThreadedConnection(path, read_only=True)).shut_down)
            return reader

        self._path = path
        self._closers = closers
        self._open_writer = None if read_only else WritingConnection(path)
        if self._open_writer:
            closers.callback(self._open_writer.shut_down)
        self._lookups = connect_reader()
        self._reports = ReportPool([connect_reader() for _ in range(REPORT_CONNECTIONS)])

    @classmethod
    async def open(cls, path: Path, *, read_only: bool = False) -> "SqliteDatabase":
        """Open the file. Unless it is only to be read, create it or upgrade it as needed."""
        closers = contextlib.AsyncExitStack()
        try:
            if not read_only and not path.exists():
                with contextlib.suppress(FileExistsError):
                    create_private(path)
            database = cls(path, read_only, closers)
            if writer := database._open_writer:
                await writer.prepare()
                closers.push_async_callback(writer.scrub_if_owed)
                closers.callback(asyncio.create_task(writer.keep_scrubbing()).cancel)
        except BaseException as error:
            await closers.aclose()
            if isinstance(error, OSError):
                raise StoreError(error.strerror) from error
            raise
        return database

    @property
    def _writer(self) -> WritingConnection:
        if self._open_writer is None:
            raise StoreError("it was opened only to be read")
        return self._open_writer

    async def read_format(self) -> int:
        return await self._lookups.run(schema.format_of)

    async def copy_to_sqlite(self, file: Path) -> None:
        """Copy page by page, so that the copy has whatever damage the file has."""

        def copy(source: sqlite3.Connection) -> None:
            with contextlib.closing(sqlite3.connect(file)) as target:
                source.backup(target)

        await self._lookups.run(copy)

    async def lookup(self, sql: str, args: Sequence[Any] = ()) -> Sequence[Row]:
        return await self._lookups.run(fetch, sql, args)

    async def read(self, *statements: Statement) -> list[Sequence[Row]]:
        return await self._reports.read(statements)

    async def write(self, *statements: Statement, flush: bool = True) -> list[Sequence[Row]]:
        return await self._writer.write(statements, flush)

    async def erase(self, *statements: Statement) -> list[Sequence[Row]]:
        return await self._writer.erase(statements)

    def busy(self) -> bool:
        return self._open_writer is not None and self._open_writer.progress.busy

    def insert_events(self, rows: Sequence[Row]) -> list[Statement]:
        statements = []
        for width, alike in groupby(rows, len):
            sql = f"INSERT INTO events ({', '.join(EVENT_COLUMNS[:width])}) VALUES {{}}"
            statements += inserts(sql, f"({placeholders(width)})", list(alike), self.rows_per_insert)
        return statements

    async def scrub(self) -> None:
        await self._writer.scrub()

    async def vacuum(self) -> None:
        await self._writer.vacuum()
        await self.scrub()  # The file shrinks when the log is copied into it.

    async def size(self) -> int:
        return file_size(self._path) + file_size(Path(f"{self._path.resolve()}-wal"))

    async def faults(self) -> list[str]:
        (report,) = await self.read(("PRAGMA integrity_check(5)", ()))
        guards = await self._lookups.run(schema.missing_guards)
        return [f"the file is damaged: {line}" for (line,) in report if line != "ok"] + [
            f"the guard {name} was removed or altered" for name in guards
        ]

    async def close(self) -> None:
        await self._closers.aclose()
