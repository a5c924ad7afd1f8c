"""The parts of one running proxy, and their background tasks."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

from proxy import limits
from proxy.gate import Gate
from proxy.keeping.health import Health
from proxy.keeping.journal import Journal
from proxy.keeping.lookups import Lookups
from proxy.keeping.peers import Peers
from proxy.keeping.shelf import Shelf
from proxy.load import Load
from proxy.lru import Lru
from proxy.observe.activity import Activity
from proxy.observe.metrics import Metrics
from proxy.relay.replay import Replay
from proxy.relay.tape import Tape
from proxy.relay.upstream import Upstream
from proxy.settings import Settings
from storage.interfaces import Store, StoreError
from storage.location import Kind
from storage.records import Entry

UPKEEP_S = 1.0
FINAL_FLUSH_S = 5.0

log = logging.getLogger("runic")


class Service:
    def __init__(self, settings: Settings, store: Store, tape: Tape | None = None) -> None:
        self.settings = settings
        self.store = store
        self.tape = tape
        self.load = Load()
        self.health = Health()
        self.journal = Journal(store.ledger, self.health)
        patience_s = limits.STORE_WAIT_S if settings.store.kind is Kind.POSTGRES else None
        self._lookups = Lookups(store.cache, self.health, patience_s)
        self.shelf: Shelf[Replay] = Shelf(store.cache, self._lookups, self.journal, self.health)
        self.peers = Peers(store.claims, self.health) if settings.has_peers else None
        self.gate = Gate(settings, store, self.health)
        self.upstream = Upstream(settings.upstream)
        self.metrics = Metrics()
        self.activity = Activity()
        self.activity.listeners.append(self.metrics.count)
        self.unanswered: Lru[tuple[str, str], Entry] = Lru(limits.UNANSWERED_BYTES)
        """Recent requests that got a 412, by scope and signature, so that they too can be explained."""

    def update_metrics(self) -> None:
        self.activity.flush()
        self.metrics.calls.set(self.load.calls)
        self.metrics.queued.set(self.journal.queued_events)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        jobs = [self.journal.run, self._lookups.run, self.shelf.watch, self._upkeep]
        if self.peers:
            jobs.append(self.peers.run)
        tasks = [asyncio.create_task(_forever(job)) for job in jobs]
        try:
            await self.shelf.catch_up()
            yield
        finally:
            await self.upstream.close()
            await self._flush()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        if lost := self.journal.queued_events:
            raise StoreError(
                f"stopped with {lost} events unwritten: {'; '.join(self.health.faults.values())}"
            )

    async def _upkeep(self) -> None:
        while True:
            await asyncio.sleep(UPKEEP_S)
            self.update_metrics()
            await self._tidy()

    async def _tidy(self) -> None:
        # If the store is in trouble, the journal says so and needs the writer more.
        with contextlib.suppress(StoreError):
            while not self.health.faults and await self.store.tidy():
                pass

    async def _flush(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(FINAL_FLUSH_S):
                while self.journal.queued_events:
                    await asyncio.sleep(0.01)
                if self.peers:
                    await self.peers.settle()
                await self._tidy()
        self.activity.flush()


async def _forever(job: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """A bug in a background job must not silently end all commits or look-ups."""
    while True:
        try:
            await job()
        except Exception:
            log.exception("a background job failed, and starts again")
            await asyncio.sleep(1)
