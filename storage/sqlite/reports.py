"""The connections for long reads. A read stops when nobody waits for it."""

import asyncio
import sqlite3
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

from storage.interfaces import StoreError
from storage.sql.database import Row, Statement
from storage.sqlite.connection import Connection, fetch

REPORT_CONNECTIONS = 3
STEPS_PER_LOOK = 1_000_000
"""Of SQLite's virtual machine: some hundredths of a second. Each look takes the GIL."""


def _read(
    connection: sqlite3.Connection, statements: Sequence[Statement], unwanted: Callable[[], bool]
) -> list[Sequence[Row]]:
    def rows(statement: Statement) -> Sequence[Row]:
        if unwanted():
            raise StoreError("interrupted")
        return fetch(connection, *statement)

    connection.set_progress_handler(unwanted, STEPS_PER_LOOK)
    try:
        if len(statements) > 1:
            connection.execute("BEGIN")
        return [rows(statement) for statement in statements]
    finally:
        connection.set_progress_handler(None, 0)
        connection.rollback()


class Reports:
    def __init__(self, path: Path) -> None:
        self.connections = [Connection(path) for _ in range(REPORT_CONNECTIONS)]
        self._idle = deque(self.connections)
        self._turns = asyncio.Semaphore(REPORT_CONNECTIONS)

    async def read(self, statements: Sequence[Statement]) -> list[Sequence[Row]]:
        async with self._turns:
            connection, cancelled = self._idle.pop(), False
            try:
                return await connection.run(_read, statements, lambda: cancelled or connection.ending)
            except asyncio.CancelledError:
                cancelled = True
                raise
            finally:
                # The last one used has the warmest cache, but one that is still stopping goes to the back.
                (self._idle.appendleft if cancelled else self._idle.append)(connection)
