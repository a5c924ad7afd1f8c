"""The HTTP client for all upstreams."""

import contextlib
import errno
import time
import urllib.request
from collections.abc import AsyncIterable, Mapping
from email.utils import parsedate_to_datetime
from urllib.parse import urlsplit

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from proxy import limits
from proxy.errors import RefusalError
from proxy.http.internals import Connector
from proxy.settings import is_loopback
from proxy.upstreams import Upstream

BREAKS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, TimeoutError, OSError)
"""What reading a reply can raise."""
BESIDE = ("api/beta/", "api/alpha/")
"""The paths that lie beside a base that ends in `/api/v1`, and not under it."""
USUAL_BASE = "/api/v1"


def _proxy_for(base_url: str) -> str | None:
    """Looked up once. aiohttp's `trust_env` would do it on every call, and add credentials from .netrc."""
    url = urlsplit(base_url)
    direct = is_loopback(url.hostname or "") or urllib.request.proxy_bypass(url.netloc)
    proxy = None if direct else urllib.request.getproxies().get(url.scheme)
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"


def _diagnosis(error: Exception) -> tuple[str, str]:
    """Why a call failed, and what to do. Not the error's own text, which may quote credentials."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        cause = getattr(error.certificate_error, "verify_message", None) or "its certificate is not trusted"
        return (
            cause,
            "Install the system's CA certificates, or set SSL_CERT_FILE to a file of those to trust.",
        )
    cause = getattr(error, "strerror", None) or type(error).__name__
    if getattr(error, "errno", None) in (errno.EMFILE, errno.ENFILE):
        return cause, "Runic has run out of file descriptors: raise its limit, as `ulimit -n` does."
    return cause, "Check the network and --upstream."


def silence(upstream: Upstream) -> RefusalError:
    return RefusalError(
        504, f"{upstream.url} was silent for {limits.UPSTREAM_SILENCE_S:g} s. It may still bill the call."
    )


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
        self._routes: dict[str, tuple[str, str | None]] = {}
        """By base URL: its encoded form, and the proxy that leads to it."""
        self._session = aiohttp.ClientSession(
            connector=Connector(),
            auto_decompress=False,
            timeout=aiohttp.ClientTimeout(
                total=None, sock_connect=limits.UPSTREAM_CONNECT_S, sock_read=limits.UPSTREAM_SILENCE_S
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Content-Type", "User-Agent"),
            max_line_size=limits.MAX_HEADER_BYTES,
            max_field_size=limits.MAX_HEADER_BYTES,
        )

    async def send(
        self,
        upstream: Upstream,
        method: str,
        path: str,
        query: str,
        headers: CIMultiDict[str],
        body: bytes | AsyncIterable[bytes] | None,
    ) -> aiohttp.ClientResponse:
        """Send a request, and return once the headers are in. Path and query go as the caller wrote them."""
        if upstream.url not in self._routes:
            self._routes[upstream.url] = str(URL(upstream.url)), _proxy_for(upstream.url)
        base, proxy = self._routes[upstream.url]
        base = base.removesuffix(USUAL_BASE) if path.startswith(BESIDE) else base
        url = URL(f"{base}/{path}{'?' if query else ''}{query}", encoded=True)
        try:
            return await self._session.request(
                method, url, headers=headers, data=body, allow_redirects=False, proxy=proxy
            )
        except aiohttp.SocketTimeoutError:
            raise silence(upstream) from None
        except BREAKS as error:
            cause, cure = _diagnosis(error)
            raise RefusalError(502, f"Runic got no reply from {upstream.url} ({cause}). {cure}") from None

    async def close(self) -> None:
        await self._session.close()
