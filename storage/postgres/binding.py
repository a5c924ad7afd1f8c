"""Logging in with channel binding (SCRAM-SHA-256-PLUS), which asyncpg cannot do.

The server proves that it knows the password and holds this TLS connection's certificate, so nobody can
stand between. asyncpg is given an event loop whose TLS connections do that exchange in its place.
"""

import asyncio
import struct
from typing import Any

import scramp  # type: ignore[import-untyped]

from storage.interfaces import StoreError

MECHANISM = "SCRAM-SHA-256-PLUS"
LARGEST_MESSAGE = 2**16

_HEAD = struct.Struct("!cI")
_OK, _CLEARTEXT, _SASL, _SASL_CONTINUE, _SASL_FINAL = (step.to_bytes(4) for step in (0, 3, 10, 11, 12))


def _message(kind: bytes, body: bytes) -> bytes:
    return _HEAD.pack(kind, 4 + len(body)) + body


def _binding_error(cause: object) -> StoreError:
    return StoreError(f"channel_binding=require cannot be met: {cause}")


class _Login(asyncio.Protocol):
    """Stands between asyncpg and its TLS transport, and does the SCRAM exchange in asyncpg's place."""

    def __init__(self, transport: asyncio.Transport, loop: "BindingLoop") -> None:
        self._transport = transport
        self._loop = loop
        self._received = b""
        self._expected = _SASL
        self.write = transport.write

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
                elif body == self._expected == _OK:
                    self._loop.bound = True
                    self._transport.set_protocol(self._driver)
                    self._driver.data_received(self._received)
                    return
                else:
                    self._answer_step(body[:4], body[4:].decode())
                self._received = self._received[1 + size :]
        except (ValueError, scramp.ScramException) as error:
            self._loop.refusal = _binding_error(error)
            self._transport.abort()

    def _answer_step(self, step: bytes, text: str) -> None:
        if step != self._expected or (step == _SASL and MECHANISM not in text.split("\0")):
            raise ValueError(f"the server does not ask for the password by {MECHANISM}")
        if step == _SASL:
            channel = ("tls-server-end-point", self._transport.get_extra_info("ssl_object"))
            # PostgreSQL takes the user from the first packet, and ignores this name.
            self._scram = scramp.ScramClient([MECHANISM], "runic", self._password(), channel)
            first = self._scram.get_client_first().encode()
            self.write(_message(b"p", f"{MECHANISM}\0".encode() + len(first).to_bytes(4) + first))
            self._expected = _SASL_CONTINUE
        elif step == _SASL_CONTINUE:
            self._scram.set_server_first(text)
            self.write(_message(b"p", self._scram.get_client_final().encode()))
            self._expected = _SASL_FINAL
        else:
            self._scram.set_server_final(text)
            self._expected = _OK

    def _password(self) -> str:
        """Get the password that asyncpg found, wherever that was, by asking for it as a server does."""
        said = bytearray()
        self.write = said.extend  # type: ignore[assignment]
        try:
            self._driver.data_received(_message(b"R", _CLEARTEXT))
        finally:
            self.write = self._transport.write
        if not (password := said[_HEAD.size : -1].decode()):
            raise ValueError("no password was given")
        return password


class BindingLoop:
    """Wraps the running event loop for one connection, so that `start_tls` returns a `_Login`."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self.bound = False
        self.refusal: StoreError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loop, name)

    async def start_tls(self, *args: Any, **options: Any) -> _Login | None:
        transport = await self._loop.start_tls(*args, **options)
        return _Login(transport, self) if transport else None

    async def create_unix_connection(self, *_: Any) -> None:
        raise _binding_error("a Unix socket has no TLS")
