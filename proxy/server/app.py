"""Sends each request to the relay or to the proxy's own routes."""

from functools import lru_cache

from aiohttp import web

from proxy.admin.request import AdminContext
from proxy.admin.router import handle_own_route
from proxy.decision.controls import Mode
from proxy.dialects import DIALECTS, dialect_for
from proxy.errors import RefusalError
from proxy.http import headers
from proxy.http.replies import error_reply
from proxy.http.upstream import BESIDE, USUAL_BASE
from proxy.relay.handler import Relay
from proxy.relay.memo import Destination
from proxy.relay.reply import CALLER_LEFT
from proxy.upstreams import VIA

_PREFIXES = ("/api/v1/", "/v1/")
_ELSEWHERE = (
    (("/v1beta/", "/v1alpha/"), f"Gemini's API is served below {VIA}gemini. Add that to the base URL."),
    (
        ("/api/chat", "/api/generate", "/api/embed", "/api/tags"),
        "Runic does not cache Ollama's own API. Use its /v1 routes, with --upstream ollama=URL.",
    ),
    (("/model/",), "Runic does not serve Bedrock's own API."),
)
"""The paths of other APIs that a client may try at the root, and what it is told."""


class App:
    """The handler for aiohttp's low-level server, whose router would cost a hit more than the cache does."""

    def __init__(self, relay: Relay, admin: AdminContext) -> None:
        self._settings, self._admission, self.memo = relay.settings, relay.admission, relay.memo
        self._relay = relay
        self._admin = admin
        self.locate = lru_cache(maxsize=256)(self._find_destination)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        admission = self._admission
        path, located = request.raw_path.partition("?")[0], None
        admission.requests += 1
        try:
            located = self.locate(path)
            if admission.draining:
                raise RefusalError(503, "Runic is stopping. Retry.", headers={"Connection": "close"})
            if located is None:
                return await handle_own_route(self._admin, request, path)
            if self._settings.scope is not None and "Origin" in request.headers:
                raise RefusalError(
                    403, "With --scope any web page could read the cache, so browsers are refused."
                )
            dialect = located.dialect
            if request.method == "POST":
                cached = dialect is not None and (not dialect.media or self._caches_media(request, located))
                return await self._relay.handle(request, located, cached=cached)
            if request.method == "OPTIONS" and "Access-Control-Request-Method" in request.headers:
                return headers.preflight(request)
            if request.headers.get("Upgrade", "").lower() == "websocket":
                raise RefusalError(426, "Runic does not relay WebSockets. Have the client use HTTP.")
            return await self._relay.handle(request, located, cached=False)
        except RefusalError as refusal:
            if located is None:
                return error_reply(refusal)
            return await self._relay.refuse(request, located.path, refusal)
        except ConnectionError:
            return web.Response(status=CALLER_LEFT)  # The caller has gone, so nothing is sent.
        finally:
            admission.requests -= 1

    def _find_destination(self, path: str) -> Destination | None:
        """Find where a path leads. Return None if it is one of Runic's own."""
        upstream, upstreams = self._settings.default_upstream, self._settings.upstreams
        if path.startswith(VIA):
            name, _, below = path.removeprefix(VIA).partition("/")
            if (named := upstreams.get(name.lower())) is None:
                raise RefusalError(
                    404,
                    f"There is no upstream named {name[:64]!r}, only {', '.join(upstreams)}. "
                    "Add it with --upstream NAME=URL.",
                )
            upstream = named
            if name == "anthropic" and below.startswith("messages") and not upstream.url.endswith("/v1"):
                below = f"v1/{below}"  # Vercel's provider expects the base URL to hold it.
        elif prefix := next(filter(path.startswith, _PREFIXES), None):
            below = path.removeprefix(prefix)
        elif path.startswith("/api/messages"):
            below = path.removeprefix("/api/")
        else:
            below = path[1:]
            beside = below.startswith(BESIDE) and upstream.url.endswith(USUAL_BASE)
            if not (beside or below == "models" or below in DIALECTS):
                for starts, advice in _ELSEWHERE:
                    if path.startswith(starts):
                        raise RefusalError(404, advice)
                return None
        return Destination(upstream, below, dialect_for(below))

    def _caches_media(self, request: web.BaseRequest, destination: Destination) -> bool:
        """Say whether media is cached for a request. For an access token only `--media` does that."""
        if self._settings.media:
            return True
        parsed = self.memo.headers(request, destination)
        asked = headers.CACHE in request.headers and parsed.controls.mode is not Mode.OFF
        return asked and parsed.credential.token_digest is None
