"""Pools PostgreSQL connections, which are opened when needed and dropped after any error.

asyncpg's own pool waits for the server when it takes back a cancelled connection, and when it closes.
A silent server would hang both.
"""

import asyncio
import contextlib
import os
import ssl
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

import asyncpg

from storage.interfaces import RecordRefusedError, StoreError, StoreFullError
from storage.postgres.connection import Connection, connect
from storage.postgres.url import Url

CONNECT_S = 5.0
FAILURES = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError, UnicodeError)

_BAD_RECORD = (
    asyncpg.DataError,
    asyncpg.CheckViolationError,
    asyncpg.NotNullViolationError,
    asyncpg.ProgramLimitExceededError,
    UnicodeError,
)
_LOST = (
    ConnectionError,
    asyncpg.PostgresConnectionError,
    asyncpg.AdminShutdownError,
    asyncpg.CrashShutdownError,
    asyncpg.InternalClientError,  # What the driver raises when a server has closed an idle connection.
)

T = TypeVar("T")


class Pool:
    """The connections for one kind of work, which share their settings."""

    def __init__(self, url: Url, size: int, settings: Mapping[str, str]) -> None:
        self._url = url
        self._settings = {**settings, "search_path": url.search_path} if url.search_path else settings
        self._slots = asyncio.Semaphore(size)
        self._idle: list[Connection] = []
        self._open: set[Connection] = set()
        self._closed = False
        self._pooled = False

    async def run(self, job: Callable[[Connection], Awaitable[T]], timeout_s: float) -> T:
        """Run a job on a connection. If an idle one turns out to be lost, run it again on a new one."""
        async with self._slots:
            if self._idle:
                with contextlib.suppress(_LostError):
                    return await self._attempt(self._idle.pop(), job, timeout_s)
            return await self._attempt(await self._connect(), job, timeout_s)

    async def _connect(self) -> Connection:
        connection = None
        try:
            async with asyncio.timeout(self._url.connect_s or CONNECT_S):
                if not self._closed:
                    pooled = self._pooled
                    connection = await connect(self._url, pooled=pooled)
                    if not pooled and await connection.is_behind_pooler():
                        pooled = self._pooled = True
                        connection.terminate()
                        connection = await connect(self._url, pooled=True)
                    await connection.configure(self._settings, pooled=pooled)
            if connection is None or self._closed:
                raise StoreError("the store is closed")
        except BaseException as error:
            if connection:
                connection.terminate()
            if isinstance(error, FAILURES):
                raise StoreError(_describe(error)) from None
            raise
        self._open.add(connection)
        return connection

    async def _attempt(
        self, connection: Connection, job: Callable[[Connection], Awaitable[T]], timeout_s: float
    ) -> T:
        try:
            async with asyncio.timeout(timeout_s):
                result = await job(connection)
        except BaseException as error:
            lost = connection.is_closed() or isinstance(error, _LOST)
            # Dropping it rolls back and frees its locks, with no need for the server to answer.
            self._drop(connection)
            if lost or isinstance(error, TimeoutError | asyncio.CancelledError):
                while self._idle:  # They may have gone the same way.
                    self._drop(self._idle.pop())
            if not isinstance(error, FAILURES):
                raise
            raise (_LostError(_describe(error)) if lost else to_store_error(error)) from error
        self._idle.append(connection)
        return result

    def _drop(self, connection: Connection) -> None:
        self._open.discard(connection)
        connection.terminate()

    def close(self) -> None:
        self._closed = True
        self._idle.clear()
        for connection in list(self._open):
            self._drop(connection)


class _LostError(StoreError):
    """The connection was gone, so the job may be tried on another."""


def _describe(error: BaseException) -> str:
    """Word a driver's error in one line that shows no password and no record."""
    if isinstance(error, TimeoutError):
        return "PostgreSQL does not answer"
    if isinstance(error, OSError):
        # asyncio words every failure to connect alike, whatever its cause.
        has_code = error.errno and error.errno > 0 and not isinstance(error, ssl.SSLError)
        cause = os.strerror(error.errno or 0) if has_code else error.strerror or error
        return f"cannot reach PostgreSQL: {cause}"
    if isinstance(error, asyncpg.LockNotAvailableError):
        return "another connection to PostgreSQL holds a lock for too long"
    if isinstance(error, asyncpg.DataError) and error.__cause__:  # The driver's own, which quotes the value.
        return f"a value does not fit its column ({type(error.__cause__).__name__})"
    return str(error).partition("\n")[0] or type(error).__name__  # Further lines quote the row.


def to_store_error(error: BaseException) -> StoreError:
    if isinstance(error, asyncpg.DiskFullError):
        return StoreFullError(_describe(error))
    return (RecordRefusedError if isinstance(error, _BAD_RECORD) else StoreError)(_describe(error))
