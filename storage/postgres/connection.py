"""One connection, made as its URL asks and set up for its job.

A pooler may lend the server's end to another client after each transaction. Behind one, our settings
last for a transaction, and no statement stays prepared.
"""

import contextlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import asyncpg

from storage.interfaces import StoreError
from storage.postgres import text
from storage.postgres.url import BAD_URL, Url, with_query

if TYPE_CHECKING:
    _Base = asyncpg.Connection[asyncpg.Record]
else:
    _Base = asyncpg.Connection

PLAN_S = 10
"""How long a statement stays prepared. Its plan fits the tables as they were, and they grow quickly."""
OLDEST_SERVER = 14

_WHERE_SUPPORTED = {
    "client_connection_check_interval": "1s",  # Ends the query of a connection that we dropped.
    "default_toast_compression": "lz4",
}


class Connection(_Base):
    """An asyncpg connection that takes the portable SQL."""

    pooled = False
    _settings_sql = ""

    def begin(self, mode: str = "READ COMMITTED") -> str:
        """The SQL that starts a transaction with our settings in force."""
        return f"BEGIN ISOLATION LEVEL {mode}; {self._settings_sql}"

    async def holds(self, condition: str) -> bool:
        """Asks without preparing a statement."""
        return await self.execute(f"SELECT WHERE {condition}") == "SELECT 1"

    async def is_behind_pooler(self) -> bool:
        """A pooler makes up the process id that it greets a client with."""
        return not await self.holds(f"pg_backend_pid() = {self.get_server_pid()}")

    async def configure(self, wanted: Mapping[str, str], *, pooled: bool) -> None:
        if (version := self.get_server_version().major) < OLDEST_SERVER:
            raise StoreError(f"it is PostgreSQL {version}, and Runic needs {OLDEST_SERVER} or later")
        settings = dict(wanted)
        # A replica remembers labels and misses once they are committed, so a crash must not take one back.
        if await self.holds("current_setting('synchronous_commit') = 'off'"):
            settings["synchronous_commit"] = "on"
        for name, value in _WHERE_SUPPORTED.items():
            with contextlib.suppress(asyncpg.InvalidParameterValueError):
                await self.execute(f"SELECT set_config('{name}', '{value}', TRUE)")
                settings[name] = value
        scope = "LOCAL" if pooled else "SESSION"
        sql = "".join(f"SET {scope} {name} = '{value}'; " for name, value in settings.items())
        if pooled:
            self.pooled, self._settings_sql = True, sql
            await self.execute(self.begin())  # A pooler that lends by the statement says so here.
            await self.execute("ROLLBACK")
        else:
            await self.execute(sql)
        await self.set_type_codec("text", schema="pg_catalog", encoder=text.escape, decoder=text.unescape)

    def tune_socket(self, options: list[tuple[int, int, int]]) -> None:
        socket = self._transport.get_extra_info("socket")  # type: ignore[attr-defined]
        for option in options:
            with contextlib.suppress(OSError, OverflowError):  # A Unix socket has none of TCP's.
                socket.setsockopt(*option)


async def _connect(url: Url, **options: Any) -> Connection:
    try:
        return await asyncpg.connect(with_query(url.base, url.params), connection_class=Connection, **options)
    except (asyncpg.ClientConfigurationError, OSError):
        raise
    except (ValueError, OverflowError, IndexError):
        raise StoreError(BAD_URL) from None


async def _connect_bound(url: Url, **options: Any) -> Connection:
    from storage.postgres.binding import BindingLoop

    loop = BindingLoop()
    try:
        connection = await _connect(url, loop=loop, direct_tls=False, **options)
    except (OSError, asyncpg.PostgresError) as error:
        if "rejected SSL" in str(error):
            raise StoreError("channel_binding=require needs TLS, which the server does not offer") from None
        raise loop.refusal or error from None
    if not loop.bound:
        connection.terminate()
        raise StoreError("channel_binding=require cannot be met with this version of asyncpg")
    return connection


async def dial(url: Url, *, pooled: bool) -> Connection:
    connect = _connect_bound if url.binds_channel else _connect
    connection = await connect(
        url, statement_cache_size=0 if pooled else 256, max_cached_statement_lifetime=PLAN_S, timeout=None
    )
    connection.tune_socket(url.socket_options)
    return connection
