"""Finds the handler of one of the proxy's own routes, and applies the rules that they all share."""

import importlib
import pkgutil
import re
from urllib.parse import parse_qsl

from aiohttp import web

from proxy.admin import routes
from proxy.admin.access import check_browser, viewer_of
from proxy.admin.request import AdminContext, AdminRequest, Route, Viewer
from proxy.decision.scope import Caller
from proxy.errors import RefusalError
from storage.interfaces import StoreError

_NOBODY = Viewer("", Caller(""), trusted=False)
_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def all_routes() -> list[Route]:
    modules = pkgutil.iter_modules(routes.__path__, f"{routes.__name__}.")
    return [route for module in modules for route in importlib.import_module(module.name).ROUTES]


def _query(request: web.BaseRequest, route: Route) -> dict[str, str]:
    """Strict, since a misspelt filter that was passed over would widen a total or a delete."""
    try:
        pairs = parse_qsl(request.raw_path.partition("?")[2], keep_blank_values=True, errors="strict")
        "".join(name + value for name, value in pairs).encode()
    except UnicodeError:
        raise RefusalError(400, "The query is not percent-encoded UTF-8.") from None
    query: dict[str, str] = {}
    for name, value in pairs:
        if name not in route.parameters:
            known = f"Known: {', '.join(route.parameters)}" if route.parameters else "This route takes none"
            raise RefusalError(400, f"Unknown query parameter {name!r}. {known}.")
        if not value or name in query:
            raise RefusalError(400, f"The query parameter {name} needs one value that is not empty.")
        query[name] = value
    return query


class OwnRoutes:
    """The handler of all the proxy's own routes."""

    def __init__(self, context: AdminContext) -> None:
        self._context = context
        self._routes: dict[str, dict[str, Route]] = {}
        for route in all_routes():
            self._routes.setdefault(route.path, {})[route.method] = route
        self._patterns = [
            (re.compile(re.sub(r"\{\w+\}", "([^/]+)", path)), methods)
            for path, methods in self._routes.items()
            if "{" in path
        ]

    def _find(self, method: str, path: str) -> tuple[Route, str]:
        """Return the route, and what stands in the place of each `{name}`, joined by slashes."""
        methods, tail = None if "{" in path else self._routes.get(path), ""
        for pattern, candidates in () if methods else self._patterns:
            if found := pattern.fullmatch(path):
                methods, tail = candidates, "/".join(found.groups())
        if methods is None:
            raise RefusalError(404, f"Runic has no route {path!r}. The base URL for clients ends in /api/v1.")
        if (route := methods.get("GET" if method == "HEAD" else method)) is None:
            allowed = ", ".join(methods)
            raise RefusalError(405, f"{path} takes {allowed}.", headers={"Allow": allowed})
        return route, tail

    async def handle(self, request: web.BaseRequest, path: str) -> web.StreamResponse:
        context, (route, tail) = self._context, self._find(request.method, path)
        if path != "/healthz":
            check_browser(request, context.settings)
        try:
            viewer = await viewer_of(request, path, context) if route.needs_access else _NOBODY
            response = await route.handler(
                AdminRequest(request, context, viewer, _query(request, route), tail)
            )
        except StoreError as error:
            raise RefusalError(503, f"Runic cannot use its store: {error}. Retry soon.") from None
        if not response.prepared:
            for name, value in _PRIVATE.items():
                response.headers.setdefault(name, value)
        return response
