"""Sends each request to the cached routes, the passthrough or the proxy's own routes."""

from aiohttp import web

from proxy.admin.router import OwnRoutes
from proxy.dialects import DIALECTS
from proxy.errors import RefusalError
from proxy.observe.activity import Report
from proxy.relay import headers
from proxy.relay.cached import CachedRoutes
from proxy.relay.passthrough import Passthrough
from proxy.relay.recall import Recall
from proxy.replies import error_reply
from proxy.service import Service

_PREFIXES = ("/api/v1/", "/v1/")
_CACHED = {prefix + route: dialect for route, dialect in DIALECTS.items() for prefix in (*_PREFIXES, "/")}


def _upstream_path(path: str) -> str | None:
    """What follows the upstream's base URL, or None if this is no model route."""
    for prefix in _PREFIXES:
        if path.startswith(prefix):
            return path.removeprefix(prefix)
    return path[1:] if path == "/models" or path in _CACHED else None


class App:
    """A handler for aiohttp's low-level server: its router would cost a hit more than the cache does."""

    def __init__(self, service: Service) -> None:
        self.service = service
        recall = Recall(service.settings, service.gate)
        self.cached = CachedRoutes(service, recall)
        self._passthrough = Passthrough(service, recall)
        self._own = OwnRoutes(service)
        self._shares_scope = service.settings.scope is not None

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        load = self.service.load
        path, _, query = request.raw_path.partition("?")
        dialect = _CACHED.get(path) if request.method == "POST" else None
        upstream_path = dialect.route if dialect else _upstream_path(path)
        load.requests += 1
        try:
            if load.draining:
                raise RefusalError(503, "Runic is stopping. Retry.", headers={"Connection": "close"})
            if upstream_path is None:
                return await self._own.handle(request, path)
            if self._shares_scope and "Origin" in request.headers:
                raise RefusalError(
                    403, "With --scope any web page could read the cache, so browsers are refused."
                )
            if dialect:
                return await self.cached.handle(request, dialect, query)
            if request.method == "OPTIONS" and "Access-Control-Request-Method" in request.headers:
                return headers.preflight(request)
            return await self._passthrough.handle(request, upstream_path, query)
        except RefusalError as refusal:
            if upstream_path is None:
                return error_reply(refusal)
            if dialect and refusal.status not in (502, 504):  # Those are reported by their call.
                cause = refusal.message.partition(". ")[0]
                self.service.activity.note(Report("refused", refusal.status, 0, None, None, cause))
            refusal.headers |= headers.CORS
            return error_reply(refusal, upstream_path)
        except ConnectionError:
            return web.Response(status=499)  # The caller has gone, so nothing is sent.
        finally:
            load.requests -= 1
