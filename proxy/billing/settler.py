"""Completes misses whose cost is unknown: from a poll that passes, or by asking the upstream later."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from weakref import WeakValueDictionary

from proxy import limits
from proxy.auth.accounts import Account
from proxy.billing.cost_client import (
    MAX_ASKING,
    CostClient,
    CostReference,
    Credentials,
    KeyRefusedError,
    NoAnswerError,
    pick_key_headers,
)
from proxy.billing.jobs import JobState
from proxy.cache.cache import Cache
from proxy.dialects.billable import list_poll_paths
from proxy.http.upstream import UpstreamClient
from proxy.observe.activity import SETTLED, Activity, Report
from proxy.settings import Settings
from proxy.upstreams import Upstream
from proxy.util.lru import Lru
from storage.interfaces import Ledger, StoreError
from storage.records import Event, Usage

FIRST_PAUSE_S = 1.0
LONGEST_PAUSE_S = 600.0
GIVE_UP_S = 3600.0
MAX_WAITING = 10_000
STORE_TIMEOUT_S = 30.0

log = logging.getLogger("runic")


class Settler:
    """Asks for the costs that misses lack, with their callers' keys, which it holds only in memory."""

    def __init__(
        self, settings: Settings, ledger: Ledger, cache: Cache, client: UpstreamClient, activity: Activity
    ) -> None:
        self._asks = False if settings.offline else settings.settle
        """None: only OpenRouter is asked."""
        self._ledger = ledger
        self._cache = cache
        self._client = client
        self._activity = activity
        self._waiting: dict[bytes, asyncio.Task[None]] = {}
        self._payers: Lru[bytes, Sequence[Account]] = Lru(MAX_WAITING)
        self._polls: set[asyncio.Task[None]] = set()
        self._cost_clients = WeakValueDictionary[tuple[str, Credentials], CostClient]()
        self._turns = asyncio.Semaphore(MAX_ASKING)
        self._warned = False

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Settle until the block ends. What still waits then is left to `runic reconcile`."""
        try:
            yield
        finally:
            self._asks = False
            tasks = [*self._waiting.values(), *self._polls]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def asks(self, upstream: Upstream) -> bool:
        return upstream.is_openrouter if self._asks is None else self._asks

    def ask_later(
        self,
        upstream: Upstream,
        miss: Event,
        sent: Mapping[str, str],
        reference: CostReference | None = None,
        payers: Sequence[Account] = (),
    ) -> None:
        """Keep asking for a miss's cost. `sent` are its call's headers, and `payers` are told the cost."""
        reference = reference or CostReference.of(miss)
        if payers and (miss.job or (any(reference) and self.asks(upstream))):
            self._payers.put(miss.id, payers, 1)
        if not self.asks(upstream) or not any(reference) or miss.id in self._waiting:
            return
        if self.waiting >= MAX_WAITING:
            if not self._warned:
                log.warning("%d calls wait for their cost; `runic reconcile` settles the rest", MAX_WAITING)
            self._warned = True
            return
        credentials = pick_key_headers(sent)
        costs = self._cost_clients.setdefault(
            (upstream.url, credentials), CostClient(self._client, upstream, credentials, self._turns)
        )
        task = self._waiting[miss.id] = asyncio.create_task(self._keep_asking(miss, costs, reference))
        task.add_done_callback(lambda _: self._waiting.pop(miss.id))

    async def _keep_asking(self, miss: Event, costs: CostClient, reference: CostReference) -> None:
        give_up_at, pause_s = time.monotonic() + GIVE_UP_S, FIRST_PAUSE_S
        while (left_s := give_up_at - time.monotonic()) > 0:
            await asyncio.sleep(min(pause_s, left_s))
            pause_s = min(2 * pause_s, LONGEST_PAUSE_S)
            try:
                found = await costs.cost(reference)
            except KeyRefusedError:
                return
            except NoAnswerError:
                continue
            if found and not self._cache.full:
                await self._settle(miss, found)
                return

    async def note_poll(
        self, upstream: Upstream, scope: str, path: str, job: JobState, sent: Mapping[str, str]
    ) -> None:
        """Settle a job that a caller's poll has shown. Wait for the commit, unless the store is too slow."""
        if not job.running and not self._cache.full:
            task = asyncio.create_task(self._settle_job(upstream, scope, path, job, sent))
            self._polls.add(task)
            task.add_done_callback(self._polls.remove)
            await asyncio.wait([task], timeout=limits.STORE_WAIT_S)

    async def _settle_job(
        self, upstream: Upstream, scope: str, path: str, job: JobState, sent: Mapping[str, str]
    ) -> None:
        """Settle the miss that started a job. If the store cannot be read, a later poll tries again."""
        with contextlib.suppress(StoreError, TimeoutError):
            async with asyncio.timeout(STORE_TIMEOUT_S):
                miss = await self._find_unsettled_miss(scope, list_poll_paths(path))
            if miss and job.is_final:
                if await self._settle(miss, job.usage) and (asking := self._waiting.get(miss.id)):
                    asking.cancel()
            elif miss:
                self.ask_later(upstream, miss, sent, CostReference(job.generation_id or miss.generation_id))

    async def _find_unsettled_miss(self, scope: str, paths: list[str]) -> Event | None:
        for miss in self._cache.unwritten_misses():
            if miss.labels.scope == scope and miss.job in paths and not miss.usage.cost_known:
                return miss
        for path in paths:
            if stored := await self._ledger.miss_of_job(scope, path):
                return stored
        return None

    async def _settle(self, miss: Event, found: Usage) -> bool:
        """Commit a settlement. Return False if another settlement came first."""
        if any(queued.miss_id == miss.id for queued in self._cache.unwritten_misses()):
            return False
        settlement = await self._cache.record_settlement(miss, found)
        with contextlib.suppress(StoreError):
            if await already_settled(self._ledger, settlement):
                return False
        for payer in self._payers.get(miss.id) or ():
            payer.note(settlement)
        self._activity.note(Report(SETTLED, 200, 0, None, settlement, None))
        return True


async def already_settled(ledger: Ledger, settlement: Event) -> bool:
    """Say whether another settlement of the miss came first, so that the ledger skipped this one."""
    kept = await ledger.settlements([settlement.miss_id or b""])
    return any(event.id != settlement.id for event in kept.values())
