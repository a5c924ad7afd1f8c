"""Sends each request to the relay or to the proxy's own routes."""

from aiohttp import web

from proxy.admin.router import OwnRoutes
from proxy.decision.controls import Mode
from proxy.dialects import DIALECTS
from proxy.errors import RefusalError
from proxy.http import headers
from proxy.http.admission import Admission
from proxy.http.replies import error_reply
from proxy.http.upstream import BESIDE, USUAL_BASE
from proxy.relay.handler import Relay
from proxy.relay.memo import RequestMemo
from proxy.settings import Settings

_PREFIXES = ("/api/v1/", "/v1/")
_SERVED = {prefix + route: dialect for route, dialect in DIALECTS.items() for prefix in (*_PREFIXES, "/")}
_CACHED = {path: dialect for path, dialect in _SERVED.items() if not dialect.media}
_BESIDE = tuple(f"/{prefix}" for prefix in BESIDE)


class App:
    """The handler for aiohttp's low-level server, whose router would cost a hit more than the cache does."""

    def __init__(
        self,
        settings: Settings,
        admission: Admission,
        memo: RequestMemo,
        relay: Relay,
        own: OwnRoutes,
    ) -> None:
        self._admission = admission
        self._memo = memo
        self._relay = relay
        self._upstream = settings.default_upstream
        self._own = own
        self._shares_scope = settings.scope is not None
        self._caches_media = settings.media
        self._beside = _BESIDE if settings.upstream.endswith(USUAL_BASE) else ()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        admission = self._admission
        path, _, query = request.raw_path.partition("?")
        dialect = _CACHED.get(path) if request.method == "POST" else None
        upstream_path = dialect.route if dialect else self._upstream_path(path)
        admission.requests += 1
        try:
            if admission.draining:
                raise RefusalError(503, "Runic is stopping. Retry.", headers={"Connection": "close"})
            if upstream_path is None:
                return await self._own.handle(request, path)
            if self._shares_scope and "Origin" in request.headers:
                raise RefusalError(
                    403, "With --scope any web page could read the cache, so browsers are refused."
                )
            if dialect is None:
                if request.method == "OPTIONS" and "Access-Control-Request-Method" in request.headers:
                    return headers.preflight(request)
                if request.method == "POST" and path in _SERVED and self._wants_media_cached(request):
                    dialect = _SERVED[path]
            return await self._relay.handle(request, self._upstream, upstream_path, query, dialect)
        except RefusalError as refusal:
            if upstream_path is None:
                return error_reply(refusal)
            return await self._relay.refuse(request, upstream_path, refusal)
        except ConnectionError:
            return web.Response(status=499)  # The caller has gone, so nothing is sent.
        finally:
            admission.requests -= 1

    def _upstream_path(self, path: str) -> str | None:
        """The path as the upstream's client takes it, or None if this is no model route."""
        for prefix in _PREFIXES:
            if path.startswith(prefix):
                return path.removeprefix(prefix)
        return path[1:] if path == "/models" or path in _SERVED or path.startswith(self._beside) else None

    def _wants_media_cached(self, request: web.BaseRequest) -> bool:
        """A header cannot open the media routes to an access token. Only `--media` does."""
        if self._caches_media:
            return True
        parsed = self._memo.headers(request)
        asked = headers.CACHE in request.headers and parsed.controls.mode is not Mode.OFF
        return asked and parsed.credential.token_digest is None
