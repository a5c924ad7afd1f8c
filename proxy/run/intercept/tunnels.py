"""The HTTPS proxy that a command is given. It leads one host to the run, and any other where it was going."""

import asyncio
import contextlib
import re
import ssl
import urllib.request
from asyncio import StreamReader, StreamWriter
from collections.abc import AsyncIterator, Awaitable, Callable

from yarl import URL

from proxy import limits

LOOPBACK = "127.0.0.1"
PIECE_BYTES = 256 * 1024
_FOR_ONE_HOP = re.compile(rb"^(?:connection|proxy-connection):.*\n", re.IGNORECASE | re.MULTILINE)
_FOR_A_PROXY = re.compile(rb"^proxy-authorization:.*\n", re.IGNORECASE | re.MULTILINE)

Connection = tuple[StreamReader, StreamWriter]


async def _copy(source: StreamReader, sink: StreamWriter) -> None:
    """To the source's end, which the sink then hears of."""
    with contextlib.suppress(OSError, RuntimeError):  # The second is uvloop's word for a closed connection.
        while piece := await source.read(PIECE_BYTES):
            sink.write(piece)
            await sink.drain()
        if sink.can_write_eof():
            return sink.write_eof()
    return sink.close()


async def _join(near: Connection, far: Connection) -> None:
    with contextlib.closing(far[1]):
        await asyncio.gather(_copy(near[0], far[1]), _copy(far[0], near[1]))


@contextlib.asynccontextmanager
async def _listening(
    serve: Callable[[Connection], Awaitable[None]], tls: ssl.SSLContext | None = None
) -> AsyncIterator[int]:
    """Gives the port. Connections end with it."""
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


def _refuse(writer: StreamWriter, status: str, cause: str) -> None:
    writer.write(f"HTTP/1.1 {status}\r\nConnection: close\r\n\r\nRunic's --intercept {cause}.\n".encode())


class Tunnels:
    """Two ports: a proxy, and behind it one that speaks TLS as the caught host and leads to the run's own.

    `outer` is the user's proxy. It gets the command's requests as they are, with the command's password.
    """

    def __init__(self, caught: URL, tls: ssl.SSLContext, run_port: int, outer: URL | None) -> None:
        self._caught = caught
        self._tls = tls
        self._run_port = run_port
        self._outer = outer
        self.proxy_port = self.tls_port = 0
        self.offered = 0
        """How many tunnels were shown the certificate."""

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        async with (
            _listening(self._decrypt, self._tls) as self.tls_port,
            _listening(self._proxy) as self.proxy_port,
        ):
            yield

    async def _decrypt(self, near: Connection) -> None:
        await _join(near, await asyncio.open_connection(LOOPBACK, self._run_port))

    async def _proxy(self, near: Connection) -> None:
        reader, writer = near
        try:
            method, target, version = (await reader.readline()).decode().split()
            fields = b""
            while (line := await reader.readline()).strip():
                fields += line
            url = URL(f"https://{target}") if method == "CONNECT" else URL(target, encoded=True)
            if url.scheme != "https" or not url.host:
                raise ValueError(target)
        except ValueError:
            return _refuse(writer, "400 Bad Request", "is a proxy for https URLs alone")
        try:
            async with asyncio.timeout(limits.UPSTREAM_CONNECT_S):
                far, is_proxy = await self._reach(url, tunnel=method == "CONNECT")
        except (OSError, UnicodeError):
            return _refuse(writer, "502 Bad Gateway", f"cannot reach {url.host_port_subcomponent}")
        if method != "CONNECT":
            # Older clients send the request itself. Their next one may be for another host.
            fields = _FOR_ONE_HOP.sub(b"", fields) + b"Connection: close\r\n"
        if is_proxy:
            far[1].write(f"{method} {target} {version}\r\n".encode() + fields + b"\r\n")
        elif method == "CONNECT":
            writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        else:
            far[1].write(
                f"{method} {url.raw_path_qs} {version}\r\n".encode() + _FOR_A_PROXY.sub(b"", fields) + b"\r\n"
            )
        return await _join(near, far)

    async def _reach(self, url: URL, *, tunnel: bool) -> tuple[Connection, bool]:
        """A connection toward the URL's host, and whether it is to another proxy."""
        if (url.host_port_subcomponent or "").lower() == self._caught.host_port_subcomponent:
            self.offered += tunnel
            return await asyncio.open_connection(LOOPBACK, self.tls_port if tunnel else self._run_port), False
        if (outer := self._outer) and not urllib.request.proxy_bypass(f"{url.raw_host}:{url.port}"):
            return await asyncio.open_connection(
                outer.raw_host, outer.port, ssl=outer.scheme == "https"
            ), True
        return await asyncio.open_connection(url.raw_host, url.port, ssl=not tunnel), False
