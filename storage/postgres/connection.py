"""Opens one PostgreSQL connection as its URL asks, and applies Runic's settings to it.

A pooler may lend the server's end to another client after each transaction. Behind one, our settings
last for a transaction, and no statement stays prepared.
"""

import contextlib
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any

import asyncpg

from storage.interfaces import StoreError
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


def escape_nul(text: str) -> str:
    """Escape NUL, which PostgreSQL's text cannot hold and a caller's can. Part of the stored format."""
    return text.replace("\x01", "\x01\x02").replace("\x00", "\x01\x03")


def unescape_nul(text: str) -> str:
    return text.replace("\x01\x03", "\x00").replace("\x01\x02", "\x01")


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _setting_sql(settings: Mapping[str, str], *, local: bool) -> str:
    quoted = {name: value.replace("\\", "\\\\").replace("'", "''") for name, value in settings.items()}
    calls = (f"set_config('{name}', E'{value}', {local})" for name, value in quoted.items())
    return f"SELECT {', '.join(calls)}; "


class Connection(_Base):
    """An asyncpg connection that takes the portable SQL."""

    pooled = False
    quoted_schema = ""
    _settings_sql = ""

    def begin(self, mode: str = "READ COMMITTED") -> str:
        """Return the SQL that starts a transaction with our settings in force."""
        return f"BEGIN ISOLATION LEVEL {mode}; {self._settings_sql}"

    async def _with_settings(self, query: Callable[..., Awaitable[Any]], *args: Any, **options: Any) -> Any:
        """Behind a pooler, give a lone query a transaction. Without one it would use the wrong schema."""
        if not self.pooled or self.is_in_transaction():
            return await query(*args, **options)
        await self.execute(self.begin())
        result = await query(*args, **options)
        await self.execute("COMMIT")
        return result

    async def fetch(self, *args: Any, **options: Any) -> Any:
        return await self._with_settings(super().fetch, *args, **options)

    async def fetchval(self, *args: Any, **options: Any) -> Any:
        return await self._with_settings(super().fetchval, *args, **options)

    async def _is_true(self, condition: str) -> bool:
        """Test a condition without preparing a statement."""
        return await self.execute(f"SELECT WHERE {condition}") == "SELECT 1"

    async def is_behind_pooler(self) -> bool:
        """Compare process ids: a pooler makes up the one that it greets a client with."""
        return not await self._is_true(f"pg_backend_pid() = {self.get_server_pid()}")

    async def configure(self, wanted: Mapping[str, str], *, pooled: bool) -> None:
        if (version := self.get_server_version().major) < OLDEST_SERVER:
            raise StoreError(f"it is PostgreSQL {version}, and Runic needs {OLDEST_SERVER} or later")
        settings = dict(wanted)
        # A replica remembers labels and misses once they are committed, so a crash must not take one back.
        if await self._is_true("current_setting('synchronous_commit') = 'off'"):
            settings["synchronous_commit"] = "on"
        for name, value in _WHERE_SUPPORTED.items():
            with contextlib.suppress(asyncpg.InvalidParameterValueError):
                await self.execute(_setting_sql({name: value}, local=True))
                settings[name] = value
        if pooled:
            self.pooled, self._settings_sql = True, _setting_sql(settings, local=True)
        else:
            await self.execute(_setting_sql(settings, local=False))
        await self.set_type_codec("text", schema="pg_catalog", encoder=escape_nul, decoder=unescape_nul)
        # A pooler that lends by the statement refuses the transaction of this first query.
        if (schema := await self.fetchval("SELECT current_schema()")) is None:
            raise StoreError(
                "its schema does not exist, or this role may not use it; run CREATE SCHEMA first"
            )
        self.quoted_schema = quote_name(schema)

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

    loop = BindingLoop(url.password)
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


async def connect(url: Url, *, pooled: bool) -> Connection:
    connection = await (_connect_bound if url.binds_channel else _connect)(
        url, statement_cache_size=0 if pooled else 256, max_cached_statement_lifetime=PLAN_S, timeout=None
    )
    connection.tune_socket(url.socket_options)
    return connection
