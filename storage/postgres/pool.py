"""A few connections, opened when needed and dropped at the first doubt.

asyncpg's own pool waits for the server when it takes back a cancelled connection, and when it closes.
A silent server would hang both.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, TypeAlias, TypeVar
from urllib.parse import urlsplit

import asyncpg

from storage.interfaces import StoreError
from storage.postgres import text
from storage.postgres.errors import FAILURES, describe, translate

if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.Connection[asyncpg.Record]
else:
    Connection = asyncpg.Connection

CONNECT_S = 5.0
PLAN_S = 10
"""How long a statement stays prepared. Its plan fits the tables as they were, and they grow quickly."""
OLDEST_SERVER = 14

_BAD_URL = (
    "it is not a URL such as postgresql://USER:PASSWORD@HOST:5432/DATABASE; "
    "in a password, write @ / ? # as %40 %2F %3F %23"
)
_APPLY = "SELECT set_config(name, value, FALSE) FROM unnest($1::text[], $2::text[]) AS s (name, value)"
# A replica remembers labels and misses once they are committed, so a crash must not take a commit back.
_DURABLE = """
    SELECT set_config('synchronous_commit', 'on', FALSE)
    WHERE current_setting('synchronous_commit') = 'off'"""
_WHERE_SUPPORTED = (
    "SET client_connection_check_interval = '1s'",  # Ends the query of a connection that we dropped.
    "SET default_toast_compression = lz4",
)

T = TypeVar("T")


async def _dial(url: str) -> Connection:
    try:
        parts = urlsplit(url)
        # Otherwise part of the password would be taken for a host or a database, and be shown as one.
        if parts.netloc.count("@") > 1 or "@" in parts.path or parts.fragment:
            raise StoreError(_BAD_URL)
        return await asyncpg.connect(url, statement_cache_size=256, max_cached_statement_lifetime=PLAN_S)
    except (asyncpg.ClientConfigurationError, OSError):
        raise
    except (ValueError, OverflowError, IndexError):
        raise StoreError(_BAD_URL) from None


async def _configure(connection: Connection, settings: Mapping[str, str]) -> None:
    if (version := connection.get_server_version().major) < OLDEST_SERVER:
        raise StoreError(f"it is PostgreSQL {version}, and Runic needs {OLDEST_SERVER} or later")
    await connection.execute(_APPLY, list(settings), list(settings.values()))
    await connection.execute(_DURABLE)
    for statement in _WHERE_SUPPORTED:
        with contextlib.suppress(asyncpg.InvalidParameterValueError):
            await connection.execute(statement)
    await connection.set_type_codec("text", schema="pg_catalog", encoder=text.escape, decoder=text.unescape)


class Pool:
    def __init__(self, url: str, size: int, settings: Mapping[str, str]) -> None:
        self._url = url
        self._settings = settings
        self._turns = asyncio.Semaphore(size)
        self._idle: list[Connection] = []
        self._open: set[Connection] = set()
        self._closed = False

    async def run(self, job: Callable[[Connection], Awaitable[T]], timeout_s: float) -> T:
        """A job whose connection turns out to be lost runs once more, on a new one."""
        async with self._turns:
            if self._idle:
                with contextlib.suppress(_LostError):
                    return await self._attempt(self._idle.pop(), job, timeout_s)
            return await self._attempt(await self._connect(), job, timeout_s)

    async def _connect(self) -> Connection:
        connection = None
        try:
            async with asyncio.timeout(CONNECT_S):
                if not self._closed:
                    connection = await _dial(self._url)
                    await _configure(connection, self._settings)
            if connection is None or self._closed:
                raise StoreError("the store is closed")
        except BaseException as error:
            if connection:
                connection.terminate()
            if isinstance(error, FAILURES):
                raise StoreError(describe(error)) from None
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
            lost = is_lost(connection, error)
            # Dropping it rolls back and frees its locks, with no need for the server to answer.
            self._drop(connection)
            if lost or isinstance(error, TimeoutError | asyncio.CancelledError):
                while self._idle:  # They may have gone the same way.
                    self._drop(self._idle.pop())
            if not isinstance(error, FAILURES):
                raise
            raise (_LostError(describe(error)) if lost else translate(error)) from error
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
    pass


def is_lost(connection: Connection, error: BaseException) -> bool:
    # The driver takes a server's goodbye to an idle connection for an error of its own.
    goodbyes = (asyncpg.AdminShutdownError, asyncpg.CrashShutdownError, asyncpg.InternalClientError)
    return connection.is_closed() or isinstance(
        error, (ConnectionError, asyncpg.PostgresConnectionError, *goodbyes)
    )
