"""Registers the proxy's own routes, and dispatches a request after checking its access and parameters."""

import importlib
import pkgutil
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from enum import Enum, auto
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote

from aiohttp import web

from proxy.admin import routes
from proxy.admin.parameters import PARAMETERS, Parameter
from proxy.admin.request import AdminContext, AdminRequest, Viewer
from proxy.auth.key_check import is_local
from proxy.decision.scope import Caller, credentials_of
from proxy.errors import RefusalError
from proxy.http.replies import json_reply
from proxy.settings import Settings, is_loopback
from storage.interfaces import StoreError

RouteHandler = Callable[[AdminRequest], Awaitable[object]]
"""Returns a response, or a value to send as JSON. Its name and docstring describe the route to users."""

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class Shows(Enum):
    """What a route reveals, which decides the credential that it needs."""

    NOTHING = auto()
    FIGURES = auto()
    """No prompt or answer. On a private machine it needs no credential."""
    TEXT = auto()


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


def _host_name(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _check_browser(request: web.BaseRequest, settings: Settings) -> None:
    """Refuse web pages, which can reach loopback through a browser, also under a name that they control."""
    if not settings.on_loopback:
        return
    host, origin = request.headers.get("Host", "localhost"), request.headers.get("Origin")
    if not is_loopback(_host_name(host)):
        raise RefusalError(403, "The Host header is not a loopback name. Use localhost or 127.0.0.1.")
    if origin is None or origin.partition("://")[2].lower() == host.lower():
        return
    # Behind a reverse proxy, Host is rewritten. No page can set this header.
    if request.headers.get("Sec-Fetch-Site") == "same-origin":
        return
    if request.method not in ("GET", "HEAD") or settings.scope is not None:
        raise RefusalError(403, "Pages from another Origin cannot use Runic's own routes.")


async def _identify_viewer(request: web.BaseRequest, shows: Shows, context: AdminContext) -> Viewer:
    """Identify the sender of a request by its credential, or refuse it."""
    if shows is Shows.NOTHING:
        return Viewer("", Caller(""), trusted=False)
    auth, settings, secrets = context.auth, context.settings, credentials_of(request.raw_headers)
    caller, is_admin, token_digest = auth.classify_secrets(secrets)
    if is_admin:
        return Viewer(None, caller, trusted=True)
    if token_digest is not None:
        caller, token = await auth.member(token_digest)
        return Viewer(caller.scope, caller, trusted=True, token=token)
    if secrets:
        if shows is Shows.TEXT:
            await context.key_check.require_accepted(request, caller.scope, secrets[0])
        return Viewer(caller.scope, caller, trusted=False)
    if settings.figures_are_open and shows is Shows.FIGURES and is_local(request, settings):
        return Viewer(None, caller, trusted=False)
    raise RefusalError(
        401,
        "Send `Authorization: Bearer` with your API key or access token to see your own data, or with the "
        "admin token to see everything. `runic open` opens the dashboard signed in, and `runic open --print` "
        "shows the token.",
        headers={"WWW-Authenticate": "Bearer"},
    )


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
        _check_browser(request, context.settings)
    viewer = await _identify_viewer(request, route.shows, context)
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
