"""Runs the command's HTTPS proxy, which leads intercepted hosts to the run and tunnels to all others.

    command → proxy port → TLS port, for a caught host → the run's own port
                         → the user's proxy, or the host itself

The proxy port asks for the run's secret. The two ports behind it serve only connections that come from it.
"""

import asyncio
import base64
import contextlib
import hmac
import re
import ssl
import urllib.request
from asyncio import StreamReader, StreamWriter
from collections.abc import AsyncIterator, Awaitable, Callable, Collection

from yarl import URL

from proxy import limits
from proxy.settings import is_loopback

LOOPBACK = "127.0.0.1"
PIECE_BYTES = 256 * 1024
_FOR_ONE_HOP = re.compile(rb"^(?:connection|proxy-connection):.*\n", re.IGNORECASE | re.MULTILINE)
_FOR_A_PROXY = re.compile(rb"^proxy-authorization:(.*)\n", re.IGNORECASE | re.MULTILINE)
_NO_REPLY = "Prefer: no-reply\r\n"
"""Marks the CONNECT of a preloaded script, whose client starts TLS at once and expects nothing before it."""
_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"

Connection = tuple[StreamReader, StreamWriter]


async def _copy(source: StreamReader, sink: StreamWriter) -> None:
    """Copy until the source ends, and then pass the end on."""
    with contextlib.suppress(OSError, RuntimeError):  # The second is uvloop's word for a closed connection.
        while piece := await source.read(PIECE_BYTES):
            sink.write(piece)
            await sink.drain()
        if sink.can_write_eof():
            return sink.write_eof()
    return sink.close()


async def _copy_both_ways(near: Connection, far: Connection) -> None:
    with contextlib.closing(far[1]):
        await asyncio.gather(_copy(near[0], far[1]), _copy(far[0], near[1]))


@contextlib.asynccontextmanager
async def _listen(
    serve: Callable[[Connection], Awaitable[None]], tls: ssl.SSLContext | None = None
) -> AsyncIterator[int]:
    """Listen on a free port, and give its number. Its connections end with the block."""
    tasks: set[asyncio.Task[None]] = set()

    async def served(near: Connection) -> None:
        with contextlib.closing(near[1]), contextlib.suppress(OSError):
            await serve(near)

    def accept(reader: StreamReader, writer: StreamWriter) -> None:
        tasks.add(task := asyncio.create_task(served((reader, writer))))
        task.add_done_callback(tasks.discard)

    server = await asyncio.start_server(accept, LOOPBACK, 0, ssl=tls, backlog=limits.MAX_CALLS)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _refuse(writer: StreamWriter, status: str, cause: str, fields: str = "") -> None:
    head = f"HTTP/1.1 {status}\r\n{fields}Connection: close\r\n\r\n"
    writer.write(f"{head}Runic's --intercept {cause}.\n".encode())


def _basic_login(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def address_of(url: URL) -> str:
    return f"{(url.raw_host or '').lower().removesuffix('.')}:{url.port}"


class Tunnels:
    """The proxy port and the TLS port. `outer` is the user's own proxy."""

    def __init__(
        self, caught: Collection[URL], tls: ssl.SSLContext, run_port: int, secret: str, outer: URL | None
    ) -> None:
        self._caught = set(map(address_of, caught))
        self._tls = tls
        self._run_port = run_port
        self._secret = secret
        self._outer = outer
        self._own_connections: set[object] = set()
        self._tls_port = self.port = 0
        self.offered: set[str] = set()
        """The caught hosts whose certificate a client was shown."""
        self.passed_on: set[str] = set()
        """The other hosts, less those on loopback."""

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        async with (
            _listen(self._decrypt, self._tls) as self._tls_port,
            _listen(self._proxy) as self.port,
        ):
            yield

    @property
    def url(self) -> str:
        return f"http://runic:{self._secret}@{LOOPBACK}:{self.port}"

    def connect_heads(self) -> dict[str, str]:
        """Give what a preloaded script writes to the proxy port to reach each caught host."""
        login = f"Proxy-Authorization: {_basic_login('runic', self._secret)}\r\n"
        return {address: f"CONNECT {address} HTTP/1.1\r\n{login}{_NO_REPLY}\r\n" for address in self._caught}

    def opened_connection(self, peer: object) -> bool:
        """Say whether a connection from this address is one that the tunnels made."""
        return peer in self._own_connections

    async def _join_own_port(self, near: Connection, port: int, head: bytes = b"") -> None:
        far = await asyncio.open_connection(LOOPBACK, port)
        self._own_connections.add(address := far[1].get_extra_info("sockname"))
        try:
            far[1].write(head)
            await _copy_both_ways(near, far)
        finally:
            self._own_connections.discard(address)

    async def _decrypt(self, near: Connection) -> None:
        if self.opened_connection(near[1].get_extra_info("peername")):
            await self._join_own_port(near, self._run_port)

    async def _proxy(self, near: Connection) -> None:
        reader, writer = near
        try:
            method, target, version = (await reader.readline()).decode().split()
            fields = b""
            while (line := await reader.readline()).strip():
                fields += line
            url = URL(f"https://{target}") if method == "CONNECT" else URL(target, encoded=True)
            if url.scheme not in ("http", "https") or not url.host:
                raise ValueError(target)
        except ValueError:
            return _refuse(writer, "400 Bad Request", "is a proxy for http and https URLs alone")
        login = b"".join(_FOR_A_PROXY.findall(fields)).strip()
        if not hmac.compare_digest(login, _basic_login("runic", self._secret).encode()):
            challenge = "Proxy-Authenticate: Basic\r\n"
            return _refuse(writer, "407 Proxy Authentication Required", "serves only its command", challenge)
        fields = _FOR_A_PROXY.sub(b"", fields)
        if method == "CONNECT":
            head, greeting = b"", b"" if _NO_REPLY.encode() in fields else _ESTABLISHED
        else:  # Some clients send the request itself. Their next one may be for another host.
            fields = _FOR_ONE_HOP.sub(b"", fields) + b"Connection: close\r\n"
            head, greeting = f"{method} {url.raw_path_qs} {version}\r\n".encode() + fields + b"\r\n", b""
        if address_of(url) not in self._caught:
            request = f"{method} {target} {version}\r\n".encode() + fields
            return await self._pass_on(near, url, request, head, greeting)
        writer.write(greeting)
        if not head:
            self.offered.add(url.host)
        return await self._join_own_port(near, self._run_port if head else self._tls_port, head)

    async def _pass_on(
        self, near: Connection, url: URL, request: bytes, head: bytes, greeting: bytes
    ) -> None:
        """Send the user's proxy the `request`, or else the host the `head` and the client the `greeting`."""
        goal, encrypt, outer = url, bool(head) and url.scheme == "https", self._outer
        if not is_loopback(url.host or ""):
            self.passed_on.add(url.host or "")
            if outer and not urllib.request.proxy_bypass(address_of(url)):
                login = (
                    outer.user
                    and f"Proxy-Authorization: {_basic_login(outer.user, outer.password or '')}\r\n"
                )
                goal, encrypt = outer, outer.scheme == "https"
                head, greeting = request + f"{login or ''}\r\n".encode(), b""
        try:
            async with asyncio.timeout(limits.UPSTREAM_CONNECT_S):
                far = await asyncio.open_connection(goal.raw_host, goal.port, ssl=encrypt)
        except (OSError, UnicodeError):
            return _refuse(near[1], "502 Bad Gateway", f"cannot reach {url.host_port_subcomponent}")
        near[1].write(greeting)
        far[1].write(head)
        return await _copy_both_ways(near, far)
