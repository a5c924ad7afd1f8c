"""SQLite connections, each on a thread of its own, and their errors."""

import asyncio
import sqlite3
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import NoneType
from typing import Any, TypeVar

import aiosqlite

from storage.interfaces import RecordRefusedError, StoreError, StoreFullError
from storage.sql.database import Row, Statement

BUSY_TIMEOUT_S = 5.0
OLDEST_LIBRARY = (3, 35)
REPORT_CONNECTIONS = 3
STEPS_PER_CANCEL_CHECK = 1_000_000
"""Steps of SQLite's virtual machine: some hundredths of a second. Each check takes the GIL."""

# SQLite calls only ENOSPC full. A quota or a limit on a file's size is a write that failed.
_NO_SPACE = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)

T = TypeVar("T")

# Without an adapter, sqlite3 searches for one each time that it binds such a value, which is slow.
sqlite3.register_adapter(bytes, bytes)
sqlite3.register_adapter(NoneType, {None: None}.__getitem__)  # A lambda would cost a call into Python.


def check_library() -> None:
    if sqlite3.sqlite_version_info < OLDEST_LIBRARY:
        raise StoreError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and Runic needs "
            f"{'.'.join(map(str, OLDEST_LIBRARY))} or later; use a newer Python, or a PostgreSQL store"
        )


def fetch(connection: sqlite3.Connection, sql: str, args: Sequence[Any] = ()) -> list[Row]:
    """Run a statement. Text that is not UTF-8 is replaced, so that a damaged row spoils no other."""
    try:
        return connection.execute(sql, args).fetchall()
    except sqlite3.OperationalError as error:
        if _error_code(error) or "RETURNING" in sql:
            raise
    connection.text_factory = lambda text: text.decode(errors="replace")  # Too slow to be the rule.
    try:
        return connection.execute(sql, args).fetchall()
    finally:
        connection.text_factory = str


def _error_code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0)  # Python's own complaints have none.


def is_locked(error: sqlite3.Error) -> bool:
    return _error_code(error) & 0xFF == sqlite3.SQLITE_BUSY


def is_full(error: sqlite3.Error) -> bool:
    return _error_code(error) in _NO_SPACE


def to_store_error(error: sqlite3.Error) -> StoreError:
    if isinstance(error, sqlite3.IntegrityError | sqlite3.DataError):
        return RecordRefusedError(str(error))
    if is_full(error):
        return StoreFullError(f"{error}; free some space on the disk")
    return StoreError(str(error))


def connect(path: Path, *, read_only: bool = False) -> sqlite3.Connection:
    """Open a file that exists.

    The last connection to close copies the write-ahead log into the file and removes it, unless its mode is
    `ro`. So a reader takes that mode if there is a log, and otherwise removes the empty one that it causes.
    """
    mode = "ro" if read_only and Path(f"{path.resolve()}-wal").exists() else "rw"
    connection = sqlite3.connect(
        f"{path.absolute().as_uri()}?mode={mode}",
        uri=True,
        timeout=BUSY_TIMEOUT_S,
        isolation_level=None,
        cached_statements=512,
        check_same_thread=False,
    )
    connection.execute(f"PRAGMA query_only = {read_only}")
    return connection


class ThreadedConnection(aiosqlite.Connection):
    """Runs whole jobs on aiosqlite's thread, since a trip there costs more than most statements do."""

    def __init__(self, path: Path, *, read_only: bool) -> None:
        super().__init__(partial(connect, path, read_only=read_only), iter_chunk_size=1)
        try:
            self._connection = self._connector()
        except sqlite3.Error as error:
            raise to_store_error(error) from error
        self._thread.daemon = True
        self._thread.start()

    @property
    def closing(self) -> bool:
        """A job that can take long checks this, and gives up."""
        return not self._running

    async def run(self, job: Callable[..., T], *args: Any) -> T:
        """Call `job(connection, *args)` on the connection's thread, unless the caller has left by then."""
        if self.closing:
            raise StoreError("the store is closed")
        wanted = [partial(job, self._conn, *args)]
        try:
            results: list[T] = await self._execute(lambda: [work() for work in wanted])  # type: ignore[no-untyped-call]
        except (OverflowError, UnicodeError) as error:
            raise RecordRefusedError(str(error)) from error
        except sqlite3.Error as error:
            raise to_store_error(error) from error
        finally:
            wanted.clear()  # The thread holds on to its last job, which must not keep records in memory.
        return results.pop()

    def shut_down(self) -> None:
        """Close, and wait for the thread, which reports to the event loop and so must not outlive it."""
        self.stop()
        self._thread.join()


def _read_snapshot(
    connection: sqlite3.Connection, statements: Sequence[Statement], is_cancelled: Callable[[], bool]
) -> list[Sequence[Row]]:
    def rows(statement: Statement) -> Sequence[Row]:
        if is_cancelled():
            raise StoreError("interrupted")
        return fetch(connection, *statement)

    connection.set_progress_handler(is_cancelled, STEPS_PER_CANCEL_CHECK)
    try:
        if len(statements) > 1:
            connection.execute("BEGIN")
        return [rows(statement) for statement in statements]
    finally:
        connection.set_progress_handler(None, 0)
        connection.rollback()


class ReportPool:
    """The connections for long reads. A read stops when nobody waits for it."""

    def __init__(self, connections: Sequence[ThreadedConnection]) -> None:
        self._idle = deque(connections)
        self._turns = asyncio.Semaphore(len(connections))

    async def read(self, statements: Sequence[Statement]) -> list[Sequence[Row]]:
        async with self._turns:
            connection, cancelled = self._idle.pop(), False
            try:
                return await connection.run(
                    _read_snapshot, statements, lambda: cancelled or connection.closing
                )
            except asyncio.CancelledError:
                cancelled = True
                raise
            finally:
                # The last one used has the warmest cache, but one that is still stopping goes to the back.
                (self._idle.appendleft if cancelled else self._idle.append)(connection)
