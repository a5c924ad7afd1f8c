"""Defines what the handler of one of the proxy's own routes receives."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from aiohttp import web

from proxy.admin.parameters import LABELS
from proxy.auth.auth import Auth
from proxy.auth.key_check import KeyCheck
from proxy.cache.cache import Cache
from proxy.decision.scope import Caller
from proxy.explain.refusals import Refusals
from proxy.http.admission import Admission
from proxy.observe.metrics import Metrics
from proxy.relay.bookkeeper import Bookkeeper
from proxy.relay.runs import NamedRuns, RunHooks
from proxy.reports.failures import Failures
from proxy.reports.signatures import with_prefix
from proxy.settings import Settings
from storage.interfaces import Store
from storage.records import AccessToken, Filter


@dataclass(frozen=True, slots=True)
class AdminContext:
    """The services that the routes use. They read the store, and change entries through the cache."""

    settings: Settings
    store: Store
    cache: Cache
    auth: Auth
    admission: Admission
    metrics: Metrics
    refusals: Refusals
    failures: Failures
    books: Bookkeeper
    run: RunHooks | None
    named_runs: NamedRuns
    key_check: KeyCheck


class Viewer(NamedTuple):
    """The sender of a request, and what its credential may see."""

    scope: str | None
    """The one scope that may be seen, or None for all."""
    own: Caller
    """The credential's own scope. An access token has a name, and sees only the entries that it paid for."""
    trusted: bool
    """The admin token or an access token."""
    token: AccessToken | None = None


@dataclass(frozen=True, slots=True)
class AdminRequest:
    """A request on one of the proxy's own routes, whose viewer and parameters have been checked."""

    http: web.BaseRequest
    context: AdminContext
    viewer: Viewer
    values: dict[str, Any]
    """Each parameter of the route's path and query, parsed, or else its default."""

    def filter(self) -> Filter:
        """Select what the query's filters ask for, within the viewer's scope."""
        get = self.values.get
        labels: dict[str, Any] = {name: get(name) for name in LABELS}
        where = Filter(self.viewer.scope, since_ms=get("since"), until_ms=get("until"), **labels)
        return with_prefix(where, get("signature"))

    def readable(self) -> Filter:
        """Select the entries that the viewer may read."""
        return Filter(scope=self.viewer.scope, caller=self.viewer.own.name)
