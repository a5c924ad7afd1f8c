"""What a handler of one of the proxy's own routes is given, and how it is listed."""

import re
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from aiohttp import web

from proxy import limits
from proxy.auth.auth import Auth
from proxy.auth.key_check import KeyCheck
from proxy.cache.cache import Cache
from proxy.decision.scope import Caller
from proxy.errors import RefusalError
from proxy.explain.refusals import Refusals
from proxy.http.admission import Admission
from proxy.observe.metrics import Metrics
from proxy.relay.bookkeeper import Bookkeeper
from proxy.relay.runs import RunHooks
from proxy.reports.failures import Failures
from proxy.reports.phrase import Phrase
from proxy.reports.signatures import beginning, parse_prefix
from proxy.settings import Settings
from proxy.util.units import now_ms, parse_moment_ms
from storage.interfaces import Store
from storage.records import AccessToken, Filter

FILTERS = ("since", "until", "intent", "model", "session", "caller", "upstream", "run")

T = TypeVar("T")


def _parse_event_id(text: str) -> bytes:
    if not re.fullmatch("[0-9a-fA-F]{32}", text.strip()):
        raise ValueError("it must be the 32 hex digits of an event's id or missId")
    return bytes.fromhex(text)


@dataclass(frozen=True, slots=True)
class AdminContext:
    """What the proxy's own routes are handed. Reports read the store; all that changes it uses the cache."""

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
    key_check: KeyCheck


class Viewer(NamedTuple):
    """Who is looking."""

    scope: str | None
    """The one scope that may be seen, or None for all."""
    own: Caller
    """The credential's own scope. An access token has a name, and sees only the entries that it paid for."""
    trusted: bool
    """The admin token or an access token."""
    token: AccessToken | None = None


def parse_whole(text: str, least: int, most: int) -> int:
    if not re.fullmatch("[0-9]{1,19}", text.strip()) or not least <= int(text) <= most:
        raise ValueError(f"it must be a whole number from {least} to {most}")
    return int(text)


@dataclass(frozen=True, slots=True)
class AdminRequest:
    """A request on one of the proxy's own routes, whose viewer and query have been checked."""

    http: web.BaseRequest
    context: AdminContext
    viewer: Viewer
    query: dict[str, str]
    tail: str
    """What stood in place of the route's `{…}`."""

    def value(self, name: str, read: Callable[[str], T]) -> T | None:
        """A query parameter. A ValueError from `read` becomes a 400 that names it."""
        try:
            return read(self.query[name]) if name in self.query else None
        except ValueError as error:
            raise RefusalError(400, f"Bad query parameter {name}: {error}.") from None

    def keyword(self, name: str, choices: Collection[str]) -> str | None:
        def read(text: str) -> str:
            if (word := text.strip().lower()) not in choices:
                raise ValueError(f"it must be one of {', '.join(choices)}")
            return word

        return self.value(name, read)

    def flag(self, name: str) -> bool:
        return self.keyword(name, ("true", "false")) == "true"

    def moment_ms(self, name: str) -> int | None:
        return self.value(name, lambda text: parse_moment_ms(text, now_ms()))

    def limit(self) -> int:
        return (
            self.value("limit", lambda text: parse_whole(text, 1, limits.MAX_PAGE_SIZE)) or limits.PAGE_SIZE
        )

    def position(self, name: str) -> int | None:
        return self.value(name, lambda text: parse_whole(text, 0, 2**63 - 1))

    def event_id(self, name: str) -> bytes | None:
        return self.value(name, _parse_event_id)

    def filter(self) -> Filter:
        """The query's filters, within the viewer's scope."""
        where = Filter(
            scope=self.viewer.scope,
            intent=self.query.get("intent"),
            model=self.query.get("model"),
            session=self.query.get("session"),
            caller=self.query.get("caller"),
            upstream=self.query.get("upstream"),
            run=self.query.get("run"),
            since_ms=self.moment_ms("since"),
            until_ms=self.moment_ms("until"),
        )
        return beginning(where, self.value("signature", parse_prefix))

    def readable(self) -> Filter:
        """The entries that the viewer may read."""
        return Filter(scope=self.viewer.scope, caller=self.viewer.own.name)

    def phrase(self) -> Phrase | None:
        return self.value("q", Phrase)


class Route(NamedTuple):
    method: str
    path: str
    """It may end in one `{name}` step."""
    handler: Callable[[AdminRequest], Awaitable[web.StreamResponse]]
    parameters: tuple[str, ...] = ()
    needs_access: bool = True
    """False only for what shows no data."""
