"""Sends requests to upstreams, and reads their replies."""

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
from aiohttp.abc import AbstractStreamWriter
from aiohttp.http import HttpProcessingError
from multidict import CIMultiDict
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
SOCKET_BUFFER_BYTES = 16 * limits.KIB
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS

Body = bytes | AsyncIterable[bytes] | None


class UpstreamReply:
    """A reply, decompressed here as it arrives, since aiohttp takes gzip that is cut short for whole."""

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self.status, self.ok, self.headers = response.status, response.ok, response.headers
        self.release = response.release
        """Give the connection back, or close it if the body was not read to its end."""
        self._content = response.content
        self._is_compressed = self.headers.get("Content-Encoding", "").strip().lower() not in ("", "identity")
        self._peeked = self._compressed = b""
        self._peek_error: Exception | None = None
        self._inflater: Any = None

    def has_arrived(self, most_bytes: int) -> bool:
        """Say whether all of the body is here, and is no larger than this."""
        return not self._is_compressed and self._content.is_eof() and self._content.total_bytes <= most_bytes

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
            if self._is_compressed:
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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


class _RequestBody(aiohttp.Payload):
    """Writes a body, whole or as it arrives. aiohttp's own timer would start only once it is written."""

    consumed = autoclose = True
    """So aiohttp never sends it twice, and has nothing to close."""

    def __init__(self, body: bytes | AsyncIterable[bytes], on_sent: Callable[[], object]) -> None:
        super().__init__(body)
        self.failure: Exception | None = None
        """Why it was given up: its caller was refused, or the upstream stopped reading."""
        self._body = body
        self._on_sent = on_sent

    @property
    def size(self) -> int | None:
        return len(self._body) if isinstance(self._body, bytes) else None

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        raise TypeError("a relayed body is not text")

    async def write(self, writer: AbstractStreamWriter) -> None:
        try:
            if isinstance(self._body, bytes):
                self._on_sent()
                await _write_in_time(writer, self._body)
            else:
                async for chunk in self._body:
                    await _write_in_time(writer, chunk)
                self._on_sent()
        except (RefusalError, TimeoutError) as error:
            self.failure = aiohttp.SocketTimeoutError() if isinstance(error, TimeoutError) else error
            raise


async def _write_in_time(writer: AbstractStreamWriter, data: bytes) -> None:
    if writer.output_size + len(data) <= SOCKET_BUFFER_BYTES:  # This much cannot get stuck.
        await writer.write(data)
        return
    async with asyncio.timeout(limits.UPSTREAM_SILENCE_S):
        await writer.write(data)
        await writer.drain()


def _proxy_for(base_url: str) -> URL | None:
    """Find a URL's proxy. aiohttp's `trust_env` would do it on every call, and add secrets from .netrc."""
    url = urlsplit(base_url)
    direct = is_loopback(url.hostname or "") or urllib.request.proxy_bypass(url.netloc)
    proxy = None if direct else urllib.request.getproxies().get(url.scheme)
    return URL(proxy if "://" in proxy else f"http://{proxy}") if proxy else None


def _refusal_for(error: Exception, upstream: Upstream) -> RefusalError:
    """Say why a call got no reply, and what to do. The error's own text may quote credentials."""
    if isinstance(error, RefusalError):
        return error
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
    def __init__(self) -> None:
        self._routes: dict[str, tuple[str, URL | None]] = {}
        """By base URL: its encoded form, and the proxy that leads to it."""
        self._session = aiohttp.ClientSession(
            connector=Connector(),
            auto_decompress=False,
            timeout=aiohttp.ClientTimeout(
                total=None, sock_connect=limits.UPSTREAM_CONNECT_S, sock_read=limits.UPSTREAM_SILENCE_S
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            max_line_size=limits.MAX_HEADER_BYTES,
            max_field_size=limits.MAX_HEADER_BYTES,
        )
        self.aclose = self._session.close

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

        `on_sent` is called when all of the body is on its way. The reply must be released.
        """
        if upstream.url not in self._routes:
            self._routes[upstream.url] = str(URL(upstream.url)), _proxy_for(upstream.url)
        base, proxy = self._routes[upstream.url]
        base = base.removesuffix(USUAL_BASE) if path.startswith(BESIDE) else base
        url = URL(f"{base}/{path}{'?' if query else ''}{query}", encoded=True)
        if isinstance(body, bytes):
            headers.popall("Content-Length", None)  # The caller's may be that of another body.
        data = None if body is None else _RequestBody(body, on_sent)
        try:
            response = await self._session.request(
                method, url, headers=headers, data=data, allow_redirects=False, proxy=proxy
            )
        except BREAKS as error:
            raise _refusal_for((data and data.failure) or error, upstream) from None
        return UpstreamReply(response)
