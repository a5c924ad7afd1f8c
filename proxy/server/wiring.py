"""Builds the parts of one proxy, and hands each what it needs. Nothing outside `server` and `run` sees it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from functools import partial

from proxy.admin.request import AdminContext
from proxy.admin.router import OwnRoutes
from proxy.auth.auth import Auth
from proxy.auth.key_check import KeyCheck
from proxy.billing.settler import Settler
from proxy.cache.cache import Cache
from proxy.cache.health import Health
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
from proxy.util.jobs import in_background
from storage import interfaces

METRICS_S = 1.0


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
        self.health = health = Health()
        self.activity = activity = Activity()
        self.cache = cache = Cache(store, settings, health)
        self.flights = flights = Flights(admission)
        self._client = client = UpstreamClient()
        self.settler = settler = Settler(settings, store.ledger, cache, client, activity)
        self._metrics = Metrics(
            activity,
            calls=lambda: admission.calls,
            queued=lambda: cache.queued_events,
            unsettled=lambda: settler.waiting,
        )

        auth = Auth(settings, store, cache, health, aliases or {})
        memo = RequestMemo(settings, auth)
        refusals = Refusals(Explainer(store, settings.rules, per_input=settings.per_input), compared_with)
        self._offline_jobs = [refusals.read_ahead] if settings.offline else []
        failures = Failures()
        activity.listeners.append(failures.note)
        books = Bookkeeper(cache, activity, keep_params=settings.keep_params)
        thinking = ReplayedThinking(has_peers=settings.has_peers)
        fetcher = Fetcher(client, cache, auth, admission, books, settler, thinking)
        sender = Sender(cache, admission, books, thinking, settings.stale_after_s)
        relay = Relay(
            settings,
            memo,
            auth,
            admission,
            cache,
            flights,
            fetcher,
            books,
            sender,
            refusals,
            run,
            NamedRuns(store.ledger, cache),
        )
        context = AdminContext(
            settings,
            store,
            cache,
            auth,
            admission,
            health,
            self._metrics,
            refusals,
            failures,
            books,
            run,
            KeyCheck(settings, store, client),
        )
        self.app = App(settings, admission, memo, relay, OwnRoutes(context))

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            async with (
                self.cache.running(),
                self.settler.running(),
                in_background(self._update_metrics, partial(keep_indexing, self.store), *self._offline_jobs),
            ):
                yield
        finally:
            await self._client.close()
            self.activity.flush()

    async def _update_metrics(self) -> None:
        """With several workers, a scrape reaches one, which reads what the others last wrote."""
        while True:
            await asyncio.sleep(METRICS_S)
            self._metrics.update()
