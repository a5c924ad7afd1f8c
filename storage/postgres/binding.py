"""Logs in with channel binding (SCRAM-SHA-256-PLUS), which hosts' URLs ask for and asyncpg lacks.

The server proves that it knows the password and holds this TLS connection's certificate, so nobody can
stand between. asyncpg is given an event loop whose TLS connections log in first, so to it the server
asks for no password. psycopg has this built in, but takes two to four times the CPU for each query.
"""

import asyncio
import struct
from collections.abc import Generator
from typing import Any

import scramp  # type: ignore[import-untyped]

from storage.interfaces import StoreError

MECHANISM = "SCRAM-SHA-256-PLUS"
LARGEST_MESSAGE = 2**16

_HEAD = struct.Struct("!cI")
_OK, _SASL, _SASL_CONTINUE, _SASL_FINAL = (step.to_bytes(4) for step in (0, 10, 11, 12))


def _binding_error(cause: object) -> StoreError:
    return StoreError(f"channel_binding=require cannot be met: {cause}")


def _log_in(transport: asyncio.Transport, password: str) -> Generator[bytes, str, None]:
    """Do the exchange. Yields the step that the server must take next, and is sent that step's text."""

    def send(body: bytes) -> None:
        transport.write(_HEAD.pack(b"p", 4 + len(body)) + body)

    if MECHANISM not in (yield _SASL).split("\0"):
        raise ValueError(f"the server does not offer {MECHANISM}")
    channel = ("tls-server-end-point", transport.get_extra_info("ssl_object"))
    # PostgreSQL takes the user from the first packet, and ignores this name.
    scram = scramp.ScramClient([MECHANISM], "runic", password, channel)
    first = scram.get_client_first().encode()
    send(f"{MECHANISM}\0".encode() + len(first).to_bytes(4) + first)
    scram.set_server_first((yield _SASL_CONTINUE))
    send(scram.get_client_final().encode())
    scram.set_server_final((yield _SASL_FINAL))
    yield _OK


class _LoginTransport(asyncio.Protocol):
    """Wraps a TLS transport, and keeps the server's messages from asyncpg until the login is over."""

    def __init__(self, transport: asyncio.Transport, loop: "BindingLoop") -> None:
        self._transport = transport
        self._loop = loop
        self._received = b""
        self._exchange = _log_in(transport, loop.password)
        self._expected = next(self._exchange)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def set_protocol(self, driver: asyncio.Protocol) -> None:
        self._driver = driver
        self._transport.set_protocol(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._driver.connection_lost(error)

    def data_received(self, data: bytes) -> None:
        self._received += data
        try:
            while len(self._received) >= _HEAD.size and not self._transport.is_closing():
                kind, size = _HEAD.unpack_from(self._received)
                if kind not in (b"R", b"E") or size > LARGEST_MESSAGE:
                    raise ValueError("the server skipped the login")
                if len(self._received) <= size:
                    return
                body = self._received[_HEAD.size : 1 + size]
                if kind == b"E":  # Only the error: what follows it has proved nothing.
                    self._driver.data_received(self._received[: 1 + size])
                    self._transport.abort()
                elif body[:4] != self._expected:
                    raise ValueError(f"the server does not ask for the password by {MECHANISM}")
                elif self._expected == _OK:
                    self._loop.bound = True
                    self._transport.set_protocol(self._driver)
                    self._driver.data_received(self._received)
                    return
                else:
                    self._expected = self._exchange.send(body[4:].decode())
                self._received = self._received[1 + size :]
        except (ValueError, scramp.ScramException) as error:
            self._loop.refusal = _binding_error(error)
            self._transport.abort()


class BindingLoop:
    """Wraps the running event loop for one connection, so that its TLS transport logs in."""

    def __init__(self, password: str) -> None:
        if not password:
            raise _binding_error("give the password in the URL, or in PGPASSWORD")
        self._loop = asyncio.get_running_loop()
        self.password = password
        self.bound = False
        self.refusal: StoreError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loop, name)

    async def start_tls(self, *args: Any, **options: Any) -> _LoginTransport | None:
        transport = await self._loop.start_tls(*args, **options)
        return _LoginTransport(transport, self) if transport else None

    async def create_unix_connection(self, *_: Any) -> None:
        raise _binding_error("a Unix socket has no TLS")
