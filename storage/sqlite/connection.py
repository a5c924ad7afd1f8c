"""An aiosqlite connection that runs a whole job in one trip to its thread."""

import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import aiosqlite

from storage.interfaces import RecordRefusedError, StoreError

BUSY_TIMEOUT_S = 5.0

T = TypeVar("T")


class Connection(aiosqlite.Connection):
    """aiosqlite makes a trip for each statement, and a trip costs more than a commit."""

    def __init__(self, path: Path) -> None:
        def connect() -> sqlite3.Connection:
            return sqlite3.connect(path, timeout=BUSY_TIMEOUT_S, isolation_level=None, cached_statements=512)

        super().__init__(connect, iter_chunk_size=64)

    async def run(self, job: Callable[..., T], *args: Any) -> T:
        """Call `job(connection, *args)` on the connection's thread."""
        try:
            result: T = await self._execute(job, self._conn, *args)  # type: ignore[no-untyped-call]
        except (sqlite3.IntegrityError, sqlite3.DataError, OverflowError, UnicodeError) as error:
            raise RecordRefusedError(str(error)) from error
        except sqlite3.Error as error:
            raise StoreError(str(error)) from error
        return result
