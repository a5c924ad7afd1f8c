"""Builds the parts of one proxy, and hands each what it needs. Nothing outside `server` and `run` sees it."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from functools import partial

from proxy.admin.request import AdminContext
from proxy.auth.auth import Auth
from proxy.auth.key_check import KeyCheck
from proxy.billing.settler import Settler
from proxy.cache.cache import Cache
from proxy.explain.explainer import Explainer
from proxy.explain.refusals import OpenEntries, Refusals
from proxy.http.admission import Admission
from proxy.http.upstream import UpstreamClient
from proxy.observe.activity import Activity
from proxy.observe.metrics import Metrics
from proxy.relay.bookkeeper import Bookkeeper
from proxy.relay.fetcher import Fetcher
from proxy.relay.flight import Flights
from proxy.relay.handler import Relay
from proxy.relay.memo import RequestMemo
from proxy.relay.runs import NamedRuns, RunHooks
from proxy.relay.sending import Sender
from proxy.relay.thinking import ReplayedThinking
from proxy.reports.failures import Failures
from proxy.reports.indexing import keep_indexing
from proxy.server.app import App
from proxy.settings import Settings
from proxy.util.jobs import Job, every, in_background
from storage import interfaces

METRICS_S = 1.0
"""How often a worker writes its gauges, for the one that a scrape reaches."""


class Service:
    """One proxy, put together.

    `compared_with` opens what a refused request is compared with, if not the store's entries. A secret in
    `aliases` counts as the key, or has the scope, that it maps to.
    """

    def __init__(
        self,
        settings: Settings,
        store: interfaces.Store,
        *,
        run: RunHooks | None = None,
        compared_with: OpenEntries | None = None,
        aliases: Mapping[bytes, bytes | str] | None = None,
    ) -> None:
        self.store = store
        self.admission = admission = Admission()
        self.activity = activity = Activity()
        self.cache = cache = Cache(store, settings)
        self.flights = flights = Flights(admission)
        self._client = client = UpstreamClient()
        self.settler = settler = Settler(settings, store.ledger, cache, client, activity)
        metrics = Metrics(
            activity,
            calls_under_way=lambda: admission.calls,
            queued_writes=lambda: cache.queued_events,
            settlements_waiting=lambda: settler.waiting,
        )
        failures = Failures()
        activity.listeners.append(failures.note)

        auth = Auth(settings, store, cache, aliases or {})
        keys = KeyCheck(settings, store, client)
        memo = RequestMemo(settings, auth)
        refusals = Refusals(Explainer(store, settings.rules, per_input=settings.per_input), compared_with)
        books = Bookkeeper(cache, activity, settings.keep_params)
        thinking = ReplayedThinking(has_peers=settings.has_peers)
        fetcher = Fetcher(client, cache, auth, admission, flights, books, settler, thinking)
        sender = Sender(cache, admission, books, thinking, settings.stale_after_s)
        named = NamedRuns(store.ledger, cache)
        relay = Relay(
            settings, memo, auth, keys, admission, cache, fetcher, books, sender, refusals, named, run
        )
        context = AdminContext(
            settings, store, cache, auth, admission, metrics, refusals, failures, books, run, named, keys
        )
        self.app = App(relay, context)
        self._jobs: list[Job] = [partial(keep_indexing, store)]
        self._jobs += [refusals.read_ahead] if settings.offline else []
        self._jobs += [every(METRICS_S, metrics.update)] if settings.workers > 1 else []

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            async with self.cache.running(), self.settler.running(), in_background(*self._jobs):
                yield
        finally:
            await self._client.aclose()
            self.activity.flush()
