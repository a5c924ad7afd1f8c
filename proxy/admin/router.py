"""Registers the proxy's own routes, and dispatches a request after checking its access and parameters."""

import importlib
import pkgutil
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote

from aiohttp import web

from proxy.admin import routes
from proxy.admin.access import Shows, check_browser, identify_viewer
from proxy.admin.parameters import PARAMETERS, Parameter
from proxy.admin.request import AdminContext, AdminRequest
from proxy.errors import RefusalError
from proxy.http.replies import json_reply
from storage.interfaces import StoreError

RouteHandler = Callable[[AdminRequest], Awaitable[object]]
"""Returns a response, or a value to send as JSON. Its name and docstring describe the route to users."""

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class OwnRoute(NamedTuple):
    """One route, with all that the router and the OpenAPI description need."""

    method: str
    path: str
    pattern: re.Pattern[str]
    handler: RouteHandler
    path_parameters: dict[str, Parameter]
    parameters: dict[str, Parameter]
    """Those of its query."""
    returns: str
    """The name of its JSON reply's schema."""
    files: Mapping[str, str] = {}
    """Its other replies: a description for each media type."""
    takes: str | None = None
    """The name of its body's schema."""
    headers: tuple[str, ...] = ()
    shows: Shows = Shows.TEXT


_routes: list[OwnRoute] = []


def route(
    line: str, returns: str = "", query: Iterable[str] = (), own: Mapping[str, Parameter] = {}, **more: Any
) -> Callable[[RouteHandler], RouteHandler]:
    """Register the handler of a line such as `GET /runs/{name}`. `own` parameters replace the usual ones."""
    (method, path), known = line.split(), {**PARAMETERS, **own}
    pattern = re.compile(_PLACEHOLDER.sub(r"(?P<\1>[^/]+)", path.replace(".", r"\.")))
    in_path, in_query = ({name: known[name] for name in names} for names in (pattern.groupindex, query))

    def register(handler: RouteHandler) -> RouteHandler:
        _routes.append(OwnRoute(method, path, pattern, handler, in_path, in_query, returns, **more))
        return handler

    return register


@cache
def all_routes() -> list[OwnRoute]:
    """Import the handlers on first use, since `runic run` rarely needs them."""
    for module in pkgutil.iter_modules(routes.__path__, f"{routes.__name__}."):
        importlib.import_module(module.name)
    return _routes


def _find_route(method: str, path: str) -> tuple[OwnRoute, dict[str, str]]:
    """Return the route, and the text that stands in the place of each `{name}`."""
    allowed = []
    for candidate in all_routes():
        if found := candidate.pattern.fullmatch(path):
            if candidate.method == ("GET" if method == "HEAD" else method):
                return candidate, {name: unquote(text) for name, text in found.groupdict().items()}
            allowed.append(candidate.method)
    if not allowed:
        raise RefusalError(404, f"Runic has no route {path!r}. The base URL for clients ends in /api/v1.")
    raise RefusalError(405, f"{path} takes {', '.join(allowed)}.", headers={"Allow": ", ".join(allowed)})


def _read_query(request: web.BaseRequest, route: OwnRoute) -> dict[str, str]:
    """Read the query strictly, since a misspelt filter that was ignored would widen a total or a delete."""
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


def _parse_values(route: OwnRoute, texts: dict[str, str]) -> dict[str, Any]:
    values = {}
    for name, parameter in (route.path_parameters | route.parameters).items():
        try:
            values[name] = parameter.parse(texts[name]) if name in texts else parameter.default
        except ValueError as error:
            what = f"query parameter {name}" if name in route.parameters else f"{name} in the path"
            raise RefusalError(400, f"Bad {what}: {error}.") from None
    return values


async def handle_own_route(context: AdminContext, request: web.BaseRequest, path: str) -> web.StreamResponse:
    route, in_path = _find_route(request.method, path)
    if path != "/healthz":
        check_browser(request, context.settings)
    viewer = await identify_viewer(request, route.shows, context)
    values = _parse_values(route, in_path | _read_query(request, route))
    try:
        result = await route.handler(AdminRequest(request, context, viewer, values))
    except StoreError as error:
        raise RefusalError(503, f"Runic cannot use its store: {error}. Retry soon.") from None
    response = result if isinstance(result, web.StreamResponse) else json_reply(result)
    if not response.prepared:
        for name, value in _PRIVATE.items():
            response.headers.setdefault(name, value)
    return response
