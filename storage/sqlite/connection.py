"""An aiosqlite connection that runs a whole job in one trip to its thread."""

import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import aiosqlite

from storage.interfaces import RecordRefusedError, StoreError, StoreFullError
from storage.sql.database import Row

BUSY_TIMEOUT_S = 5.0
OLDEST_LIBRARY = (3, 35)

# SQLite calls only ENOSPC full. A quota or a limit on a file's size is a write that failed.
_NO_SPACE = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)

T = TypeVar("T")


def check_library() -> None:
    if sqlite3.sqlite_version_info < OLDEST_LIBRARY:
        raise StoreError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and Runic needs "
            f"{'.'.join(map(str, OLDEST_LIBRARY))} or later; use a newer Python, or a PostgreSQL store"
        )


def fetch(connection: sqlite3.Connection, sql: str, args: Sequence[Any] = ()) -> list[Row]:
    """Text that is not UTF-8 gets replacement characters, so that a damaged row spoils no other."""
    try:
        return connection.execute(sql, args).fetchall()
    except sqlite3.OperationalError as error:
        if _code(error) or "RETURNING" in sql:
            raise
    connection.text_factory = lambda text: text.decode(errors="replace")  # Too slow to be the rule.
    try:
        return connection.execute(sql, args).fetchall()
    finally:
        connection.text_factory = str


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0)  # Python's own complaints have none.


def is_locked(error: sqlite3.Error) -> bool:
    return _code(error) & 0xFF == sqlite3.SQLITE_BUSY


def is_full(error: sqlite3.Error) -> bool:
    return _code(error) in _NO_SPACE


def translate(error: sqlite3.Error) -> StoreError:
    if isinstance(error, sqlite3.IntegrityError | sqlite3.DataError):
        return RecordRefusedError(str(error))
    if is_full(error):
        return StoreFullError(f"{error}; free some space on the disk")
    return StoreError(str(error))


class Connection(aiosqlite.Connection):
    """aiosqlite makes a trip for each statement, and a trip costs more than a commit."""

    def __init__(self, path: Path) -> None:
        def connect() -> sqlite3.Connection:
            return sqlite3.connect(path, timeout=BUSY_TIMEOUT_S, isolation_level=None, cached_statements=512)

        super().__init__(connect, iter_chunk_size=64)

    @property
    def ending(self) -> bool:
        """A job that can take long looks at this, and gives up."""
        return not self._running

    async def run(self, job: Callable[..., T], *args: Any) -> T:
        """Call `job(connection, *args)` on the connection's thread."""
        if self.ending:
            raise StoreError("the store is closed")
        try:
            result: T = await self._execute(job, self._conn, *args)  # type: ignore[no-untyped-call]
        except (OverflowError, UnicodeError) as error:
            raise RecordRefusedError(str(error)) from error
        except sqlite3.Error as error:
            raise translate(error) from error
        return result

    def end(self) -> None:
        """Close, and wait for the thread. It reports every job to the event loop, so it must not outlive it.

        aiosqlite's `close` leaves it running after a failure to connect, and when it is cancelled.
        """
        if self._thread.is_alive():
            self.stop()
            self._thread.join()
