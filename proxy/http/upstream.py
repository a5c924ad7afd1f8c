"""Sends requests to upstreams, and reads their replies.

It uses aiohttp's connection pool, writer and parser, but not its `ClientSession`. That adds redirects,
cookies and default headers, none of which a relay may have, and costs about as much as the rest of a call.
"""

import asyncio
import contextlib
import errno
import time
import urllib.request
import zlib
from collections.abc import AsyncIterable, Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import Any, Self
from urllib.parse import urlsplit

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError, StreamWriter
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from proxy import limits
from proxy.errors import RefusalError
from proxy.http.internals import Connector
from proxy.settings import is_loopback
from proxy.upstreams import Upstream

BREAKS = (aiohttp.ClientError, HttpProcessingError, TimeoutError, OSError)
"""What reading a reply can raise."""
BESIDE = ("api/beta/", "api/alpha/")
"""The paths that lie beside a base that ends in `/api/v1`, and not under it."""
USUAL_BASE = "/api/v1"
INFLATED_PIECE_BYTES = 256 * limits.KIB
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS

Body = bytes | AsyncIterable[bytes] | None


class UpstreamReply:
    """A reply, decompressed here as it arrives, since aiohttp takes gzip that is cut short for whole."""

    status: int
    headers: CIMultiDictProxy[str]
    is_compressed: bool
    _content: aiohttp.StreamReader

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._upload: asyncio.Task[None] | None = None
        self._peeked = self._compressed = b""
        self._peek_error: Exception | None = None
        self._inflater: Any = None

    async def exchange(
        self, method: str, target: str, headers: CIMultiDict[str], body: Body, on_sent: Callable[[], object]
    ) -> None:
        """Write the request, and read the reply's head. That may come before a streamed body has ended."""
        protocol = self._connection.protocol
        assert protocol is not None
        protocol.set_response_params(
            skip_payload=method == "HEAD",
            read_until_eof=True,
            auto_decompress=False,
            read_timeout=limits.UPSTREAM_SILENCE_S,
            max_line_size=limits.MAX_HEADER_BYTES,
            max_field_size=limits.MAX_HEADER_BYTES,
        )
        writer = StreamWriter(protocol, asyncio.get_running_loop())
        writer.chunked = "Transfer-Encoding" in headers
        await writer.write_headers(f"{method} {target} HTTP/1.1", headers)
        if body is None or isinstance(body, bytes):
            await writer.write(body or b"", drain=False)
            protocol.start_timeout()
            on_sent()
        else:
            self._upload = asyncio.create_task(_upload(body, writer, protocol, on_sent))
        message, self._content = await protocol.read()
        while 100 <= message.code < 200 and message.code != 101:
            message, self._content = await protocol.read()
        self.status, self.headers = message.code, message.headers
        self.is_compressed = self.headers.get("Content-Encoding", "").strip().lower() not in ("", "identity")

    @property
    def ok(self) -> bool:
        return self.status < 400

    def has_arrived(self, most_bytes: int) -> bool:
        """Say whether all of the body is here, and is no larger than this."""
        return not self.is_compressed and self._content.is_eof() and self._content.total_bytes <= most_bytes

    async def peek(self, most: int) -> bytes:
        """Return the start of the body, which `read` will still give. A break is left for `read` too."""
        start = b""
        try:
            while len(start) < most and (chunk := await self.read()):
                start += chunk
        except BREAKS as error:
            self._peek_error = error
        self._peeked = start
        return start

    async def read(self) -> bytes:
        """Return the next bytes, or none at the end. A break raises one of `BREAKS`."""
        if self._peeked:
            data, self._peeked = self._peeked, b""
            return data
        if self._peek_error:
            raise self._peek_error
        while not (data := self._inflate() if self._compressed or self._inflater else b""):
            if self._compressed:
                continue
            if self._content.at_eof():
                if self._inflater:
                    raise aiohttp.ClientPayloadError("the compressed reply is cut short")
                return b""
            data = await self._content.readany()
            if self.is_compressed:
                self._compressed = data
            elif data:
                return data
        await asyncio.sleep(0)  # A few bytes can unpack to a great many.
        return data

    def _inflate(self) -> bytes:
        inflater = self._inflater or zlib.decompressobj(_GZIP_OR_ZLIB)
        try:
            data = inflater.decompress(self._compressed, INFLATED_PIECE_BYTES)
        except zlib.error as error:
            raise aiohttp.ClientPayloadError("the reply is not valid gzip") from error
        self._inflater = None if inflater.eof else inflater
        self._compressed = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
        return data

    def release(self, *, broken: bool = False) -> None:
        """Give the connection back, or close it if the request or the reply is unfinished."""
        transport, uploading = self._connection.transport, self._upload and self._upload.cancel()
        if transport and (broken or uploading or transport.get_write_buffer_size()):
            transport.abort()  # A close would wait for the upstream to read the rest.
            self._connection.close()
        self._connection.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


async def _upload(
    body: AsyncIterable[bytes], writer: StreamWriter, protocol: ResponseHandler, on_sent: Callable[[], object]
) -> None:
    """Write a body as it arrives. A failure goes to whoever waits for the reply."""
    try:
        async for chunk in body:
            async with asyncio.timeout(limits.UPSTREAM_SILENCE_S):
                await writer.drain()
            await writer.write(chunk, drain=False)
        writer.set_eof()
        protocol.start_timeout()
        on_sent()
    except Exception as error:
        protocol.set_exception(aiohttp.SocketTimeoutError() if isinstance(error, TimeoutError) else error)


def _proxy_for(base_url: str) -> URL | None:
    url = urlsplit(base_url)
    direct = is_loopback(url.hostname or "") or urllib.request.proxy_bypass(url.netloc)
    proxy = None if direct else urllib.request.getproxies().get(url.scheme)
    return URL(proxy if "://" in proxy else f"http://{proxy}") if proxy else None


def _refusal_for(error: Exception, upstream: Upstream) -> RefusalError:
    """Say why a call got no reply, and what to do. The error's own text may quote credentials."""
    if isinstance(error, aiohttp.SocketTimeoutError):
        silence = f"{upstream.url} was silent for {limits.UPSTREAM_SILENCE_S:g} s"
        return RefusalError(504, f"{silence}. It may still bill the call.")
    cause, cure = (
        getattr(error, "strerror", None) or type(error).__name__,
        "Check the network and --upstream.",
    )
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        cause = getattr(error.certificate_error, "verify_message", None) or "its certificate is not trusted"
        cure = "Install the system's CA certificates, or set SSL_CERT_FILE to a file of those to trust."
    elif getattr(error, "errno", None) in (errno.EMFILE, errno.ENFILE):
        cure = "Runic has run out of file descriptors: raise its limit, as `ulimit -n` does."
    return RefusalError(502, f"Runic got no reply from {upstream.url} ({cause}). {cure}")


def wait_asked_s(headers: Mapping[str, str]) -> float | None:
    """Read how long a reply asks its caller to wait, if it does."""
    after, reset = headers.get("Retry-After", "").strip(), headers.get("X-RateLimit-Reset", "").strip()
    with contextlib.suppress(ValueError, OverflowError):
        if after.isdecimal():
            return float(int(after))
        if after:
            return max(0, parsedate_to_datetime(after).timestamp() - time.time())
        if reset.isdecimal() and headers.get("X-RateLimit-Remaining", "0").strip() == "0":
            return max(0, int(reset) / 1000 - time.time())  # OpenRouter's, in milliseconds since 1970.
    return None


class UpstreamClient:
    """The connections to the upstreams."""

    def __init__(self) -> None:
        self._connector = Connector()
        self._timeout = aiohttp.ClientTimeout(sock_connect=limits.UPSTREAM_CONNECT_S)
        self._routes: dict[str, tuple[aiohttp.ClientRequest, str]] = {}

    def _route_to(self, base_url: str) -> tuple[aiohttp.ClientRequest, str]:
        """Return the request that aiohttp connects by, with its `Host` and proxy, and how targets begin."""
        if base_url not in self._routes:
            url, proxy = URL(base_url), _proxy_for(base_url)
            route = aiohttp.ClientRequest(
                "GET", url, proxy=proxy, skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent")
            )
            base = str(url) if proxy and not route.is_ssl() else url.raw_path
            self._routes[base_url] = route, base.removesuffix("/")
        return self._routes[base_url]

    async def send(
        self,
        upstream: Upstream,
        method: str,
        path: str,
        query: str,
        headers: CIMultiDict[str],
        body: Body = None,
        on_sent: Callable[[], object] = bool,
    ) -> UpstreamReply:
        """Send a request with its path and query as given, and return once the reply's head is in.

        `on_sent` is called when all of the request is on its way. The reply must be released.
        """
        route, base = self._route_to(upstream.url)
        base = base.removesuffix(USUAL_BASE) if path.startswith(BESIDE) else base
        target = f"{base}/{path}{'?' if query else ''}{query}".partition("#")[0]
        may_repeat = method == "GET" and body is None  # The upstream may just have closed an idle connection.
        while True:
            try:
                reply = UpstreamReply(await self._connector.connect(route, [], self._timeout))
                try:
                    await reply.exchange(method, target, _framed(route, method, headers, body), body, on_sent)
                except BaseException:
                    reply.release(broken=True)
                    raise
                return reply
            except BREAKS as error:
                is_hang_up = isinstance(error, aiohttp.ServerDisconnectedError | aiohttp.ClientOSError)
                if not (may_repeat and is_hang_up):
                    raise _refusal_for(error, upstream) from None
                may_repeat = False

    async def close(self) -> None:
        await self._connector.close()


def _framed(
    route: aiohttp.ClientRequest, method: str, headers: CIMultiDict[str], body: Body
) -> CIMultiDict[str]:
    """Add the headers that say where a request goes, and where its body ends."""
    framed = route.headers.copy()
    framed.extend(headers)
    if isinstance(body, bytes) or (body is None and method not in route.GET_METHODS):
        framed["Content-Length"] = str(len(body or b""))
    elif body is not None and "Content-Length" not in framed:
        framed["Transfer-Encoding"] = "chunked"
    return framed
