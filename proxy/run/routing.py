"""Points a command's SDKs at the run, and sends each of their requests on to the right upstream.

Each base URL variable gets a path of its own, `/sdk/VARIABLE`, so a request shows which one its client read.
If that variable was set before the run, the request goes where it pointed. Otherwise the key decides.

Offline there are only dummy keys, and the variables may be unset. So a run notes its *routes*: for each base
URL variable and key variable, the upstream that their requests went to. An offline run follows those.
A store's entries are private to their key, so its routes also hold the scope of each key variable.
"""

import os
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from urllib.parse import unquote

from aiohttp import web
from yarl import URL

from proxy.decision.scope import KEY_HEADERS, credentials_of, key_scope
from proxy.errors import RefusalError
from proxy.run.environment import (
    AZURE_URL_VARIABLE,
    OWN_URL_VARIABLE,
    SDK_OF,
    SECRET_VARIABLE,
    dummy_keys,
    is_key_variable,
    key_in,
    warn_of_bypasses,
    without_proxy_on_loopback,
)
from proxy.run.policy import SESSION_HEADER
from proxy.settings import Settings
from proxy.upstreams import AZURE, BUILT_IN, DEFAULT, VIA, parse_url, vendor_of

_SDK_PATH = "/sdk/"
_SCOPE_OF = "scope "
"""Starts the name of a route that leads from a key variable to its scope."""
_OPENAI_PATHS = {vendor.name: vendor.openai_path for vendor in BUILT_IN}


class Router:
    """Chooses the upstream for each request of one run."""

    def __init__(
        self,
        environment: Mapping[str, str],
        settings: Settings,
        recorded: Mapping[str, str],
        *,
        cassette: bool,
        of_sessions: Mapping[str, Mapping[str, str]] = MappingProxyType({}),
    ) -> None:
        """`recorded` has earlier routes, as `routes` gives them. They count only offline.

        `of_sessions` has those that a session of a cassette took itself. "" is for requests that name none.
        """
        self.settings = settings
        """With the upstreams that the variables and the recorded routes add."""
        self.notices = warn_of_bypasses(environment)
        self._environment = environment
        self._cassette = cassette
        recorded = recorded if settings.offline else {}
        self._scopes = {route: to for route, to in recorded.items() if route.startswith(_SCOPE_OF)}
        self._recorded = {
            route: self._add_recorded_upstream(to)
            for route, to in recorded.items()
            if route not in self._scopes
        }
        self._of_sessions = {
            session: {route: self._add_recorded_upstream(to) for route, to in routes.items()}
            for session, routes in (of_sessions if settings.offline else {}).items()
        }
        self._used: dict[str, str] = {}
        self._upstream_of: dict[str, str] = {}
        """The upstream that each variable named before the run."""
        self._left_alone: set[str] = set()
        for variable in SDK_OF:
            self._add_upstream_from(variable)
        self._dummies = dummy_keys(environment, self._recorded) if settings.offline else {}
        self._variables_of: dict[bytes, list[str]] = {}
        given = {**environment, **self._dummies}
        for name in sorted(filter(is_key_variable, given)):
            self._variables_of.setdefault(key_in(given, name), []).append(name)

    @property
    def aliases(self) -> dict[bytes, bytes | str]:
        """Map each dummy to the key that it replaced, or if none was set, to the scope that the key had."""
        dummies = {} if self._cassette else self._dummies
        return {
            os.fsencode(dummy): key_in(self._environment, name) or self._scopes.get(_SCOPE_OF + name, b"")
            for name, dummy in dummies.items()
        }

    def routes(self, *, for_store: bool) -> dict[str, str]:
        """Return the routes that this run took. A store needs the URLs and scopes, which are in its keys."""
        urls, scopes = (self.settings.named_upstreams, self._scopes) if for_store else ({}, {})
        used = {route: f"{to}={urls[to]}" if to in urls else to for route, to in sorted(self._used.items())}
        return used | scopes

    def redirect(self, root: str) -> dict[str, str]:
        """Make the command's environment, given the proxy's root URL."""
        urls = {
            variable: root + (_SDK_PATH + variable) * (variable != OWN_URL_VARIABLE) + sdk.path
            for variable, sdk in SDK_OF.items()
            if variable not in self._left_alone and (variable != AZURE_URL_VARIABLE or self._knows_azure())
        }
        return {**self._environment, **urls, **without_proxy_on_loopback(self._environment), **self._dummies}

    def route(self, request: web.BaseRequest) -> web.BaseRequest:
        """Return the request with the path at which the proxy serves its upstream. Raises RefusalError."""
        variable, target = OWN_URL_VARIABLE, request.raw_path
        if target.startswith(_SDK_PATH):
            named, slash, rest = target.removeprefix(_SDK_PATH).partition("/")
            variable, target = (named, slash + rest) if named in SDK_OF else (variable, target)
        keys = credentials_of(request.raw_headers, target.partition("?")[2])
        if target.startswith(VIA):
            name = target.removeprefix(VIA).partition("/")[0]
            if name != DEFAULT and name in self.settings.upstreams:
                self._record_route(VIA + name, keys, name)
        elif target.startswith(base := SDK_OF[variable].path + "/"):
            session = unquote(request.headers.get(SESSION_HEADER, ""))
            target = self._path_at_upstream(variable, target.removeprefix(base), keys, session)
        if target == request.raw_path:
            return request
        return request.clone(rel_url=URL(target or "/", encoded=True))

    def restore_keys(self, request: web.BaseRequest) -> web.BaseRequest:
        """Put back the keys that dummies replaced in a request's headers, for a team's server to check."""
        headers = request.headers.copy()
        for variable, dummy in self._dummies.items():
            for name in ("Authorization", *KEY_HEADERS):
                if dummy in headers.get(name, "") and (key := self._environment.get(variable, "").strip()):
                    headers[name] = headers[name].replace(dummy, key)
        return request.clone(headers=headers) if self._dummies else request

    def _path_at_upstream(self, variable: str, rest: str, keys: tuple[bytes, ...], session: str) -> str:
        # Azure's JavaScript client reads OPENAI_BASE_URL before its own variable.
        if variable == "OPENAI_BASE_URL" and variable not in self._upstream_of and "api-version=" in rest:
            if self._knows_azure():
                variable, rest = AZURE_URL_VARIABLE, f"openai/{rest}"
            elif not self.settings.offline and self.settings.default_upstream.vendor is not AZURE:
                raise RefusalError(
                    400, f"This request is for Azure. Set {AZURE_URL_VARIABLE} for `runic run`."
                )
        sdk, name = SDK_OF[variable], self._choose_upstream(variable, keys, session)
        self._record_route(variable, keys, name)
        if name == DEFAULT and sdk.path:
            return f"{sdk.path}/{rest}"
        if sdk.path and name in _OPENAI_PATHS and name != sdk.upstream:
            rest = _OPENAI_PATHS[name] + rest.removeprefix("v1/")
        return f"{VIA}{name}/{rest}"

    def _choose_upstream(self, variable: str, keys: tuple[bytes, ...], session: str) -> str:
        sdk, settings = SDK_OF[variable], self.settings
        own_keys = [key_in(self._environment, name) for name in self._variables_holding(keys)]
        vendors = list(filter(None, map(vendor_of, keys if self._cassette else (*keys, *own_keys))))
        if settings.default_upstream.vendor is None:  # It would take any key that came along.
            vendors.sort(key=lambda each: each not in BUILT_IN)
        vendor = next(iter(vendors), None)
        recorded = self._find_recorded_upstream(variable, keys, session)
        if self._cassette and settings.offline and (recorded or not self._recorded):
            return recorded or DEFAULT  # A cassette with no routes was recorded with one upstream.
        if name := self._upstream_of.get(variable):
            return name
        if recorded and not (vendor and recorded in (DEFAULT, *_OPENAI_PATHS)):
            return recorded
        if not sdk.path:
            return sdk.upstream
        if vendor and vendor in BUILT_IN and vendor is not settings.default_upstream.vendor:
            return vendor.name
        return DEFAULT

    def _variables_holding(self, keys: tuple[bytes, ...]) -> list[str]:
        return [name for key in keys for name in self._variables_of.get(key, ())]

    def _name_routes(self, variable: str, keys: tuple[bytes, ...]) -> list[str]:
        """Name a request's routes. A key that is in no variable goes by its vendor."""
        names, vendor = self._variables_holding(keys), next(filter(None, map(vendor_of, keys)), None)
        return [f"{variable} {name}" for name in names or [vendor.title if vendor else "other"]]

    def _record_route(self, variable: str, keys: tuple[bytes, ...], name: str) -> None:
        self._used |= dict.fromkeys(self._name_routes(variable, keys), name)
        if not self.settings.offline:
            self._scopes |= {_SCOPE_OF + each: key_scope(keys) for each in self._variables_holding(keys)}

    def _find_recorded_upstream(self, variable: str, keys: tuple[bytes, ...], session: str) -> str | None:
        """Find the route of this key's variable, or else any route of this base URL variable."""
        recorded = self._recorded | self._of_sessions.get(session, {})
        others = sorted(route for route in recorded if route.startswith(f"{variable} "))
        return next(filter(None, map(recorded.get, [*self._name_routes(variable, keys), *others])), None)

    def _knows_azure(self) -> bool:
        return AZURE_URL_VARIABLE in self._upstream_of or AZURE.name in self.settings.upstreams

    def _add_upstream(self, name: str, url: str) -> None:
        self.settings = replace(self.settings, named_upstreams={**self.settings.named_upstreams, name: url})

    def _add_recorded_upstream(self, recorded: str) -> str:
        """Return a recorded upstream's name, and add that upstream unless a flag gives it."""
        name, _, url = recorded.partition("=")
        if name not in self.settings.upstreams or (url and name not in self.settings.named_upstreams):
            self._add_upstream(name, url or f"http://{name}.invalid")
        return name

    def _add_upstream_from(self, variable: str) -> None:
        """Make an upstream of the URL that the variable holds, if it holds one."""
        sdk, given = SDK_OF[variable], self._read_url(variable)
        if not given:
            self._inherit_url(variable)
            return
        try:
            url = parse_url(given)
        except ValueError:
            self._skip_variable(variable, "is not a plain base URL")
            return
        as_default = f"{url}/v1" if sdk.path == "/api" else url  # Anthropic's SDK adds the version itself.
        for upstream in self.settings.upstreams.values():
            if upstream.url == url or (upstream.name, upstream.url) == (DEFAULT, as_default):
                self._upstream_of[variable] = upstream.name
                return
        name = variable.lower().replace("_", "-")
        if variable == AZURE_URL_VARIABLE and (self._recorded or not self._knows_azure()):
            name = sdk.upstream
        self._upstream_of[variable] = name
        self._add_upstream(name, url)

    def _inherit_url(self, variable: str) -> None:
        """Deal with an unset variable, which would override the SDK's others if the run set it."""
        own, *others = SDK_OF[variable].urls
        if own in self._upstream_of:
            self._upstream_of[variable] = self._upstream_of[own]
        elif own in self._left_alone:
            self._left_alone.add(variable)
        elif variable == own and (other := next(filter(self._read_url, others), None)):
            self._skip_variable(variable, f"is not set, and would override {other}")

    def _read_url(self, variable: str) -> str:
        """Read a variable, unless an enclosing run set it."""
        given, outer = self._environment.get(variable, ""), self._environment.get(SECRET_VARIABLE)
        is_a_runs = variable == OWN_URL_VARIABLE or (outer and outer in given)
        return "" if is_a_runs else given.strip().strip("\"'")

    def _skip_variable(self, variable: str, why: str) -> None:
        if not self.settings.offline:
            self._left_alone.add(variable)
            self.notices.append(
                f"{variable} {why}, so it is left as it is. Calls that read it go around Runic."
            )
