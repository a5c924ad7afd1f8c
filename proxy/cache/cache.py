"""The one door to stored answers: look up, record a hit, record a miss, delete."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from time import perf_counter, time_ns
from typing import NamedTuple

from proxy import limits
from proxy.cache.health import Health
from proxy.cache.lock import CacheLock
from proxy.cache.reader import BatchReader
from proxy.cache.response import CachedResponse, choose, young_enough
from proxy.cache.tiers import Tiers
from proxy.cache.writer import GroupCommitWriter
from proxy.decision.decision import Decision
from proxy.decision.policy import Plan, Reason
from proxy.observe.activity import Activity, Report
from proxy.settings import Settings
from proxy.util.jobs import in_background
from proxy.util.offload import offload_if_large
from proxy.util.units import now_ms
from storage.ids import new_id
from storage.interfaces import Store, StoreError
from storage.location import Kind
from storage.packing import pack
from storage.records import NO_DETAILS, Details, Entry, Event, Filter, Outcome, Usage

UPKEEP_S = 1.0
FINAL_FLUSH_S = 5.0
PEER_POLL_S = (0.02, 0.25)
"""While another process makes the call: the first pause between looks, and the longest."""


class Absent(NamedTuple):
    """What a look-up gives when nothing stored will do."""

    reason: Reason
    version: int | None = None
    """The key's version at the look-up. None if the plan passed over what is stored."""


class Spend(NamedTuple):
    """What one call cost, and what became of its answer."""

    outcome: Outcome
    usage: Usage
    upstream_ms: int = 0
    generation_id: str | None = None
    details: Details = NO_DETAILS
    status: int = 200


class Answer(NamedTuple):
    """A good answer, to be stored."""

    content_type: str
    body: bytes
    params: bytes
    asked_us: int
    replaces: bool
    generation_id: str | None = None


class Cache:
    """One process's view of the store. All that serves or stores an answer goes through it."""

    def __init__(self, store: Store, settings: Settings, health: Health, activity: Activity) -> None:
        self._store = store
        self._keep_params = settings.keep_params
        self._health = health
        self._activity = activity
        patience_s = limits.STORE_WAIT_S if settings.store.kind is Kind.POSTGRES else None
        self._reader = BatchReader(store.cache, health, patience_s)
        self._tiers = Tiers(store.cache, self._reader, health)
        self._writer = GroupCommitWriter(store.ledger, health, self._tiers.written)
        self._lock = CacheLock(store.claims, health) if settings.has_peers else None

    # Looking up

    async def look_up(self, decision: Decision, plan: Plan) -> CachedResponse | Absent:
        if plan.skip is not None:
            return Absent(plan.skip)
        tiers, key, variant = self._tiers, decision.key, (decision.form, plan.zero_usage)
        hot = tiers.hot(key, variant)
        if hot and young_enough(hot.created_ms, plan.max_age_ms):
            return hot
        while True:
            version = tiers.version(key)
            found = await choose(await tiers.read(key), decision, plan)
            if version == tiers.version(key):
                break
        if isinstance(found, Reason):
            return Absent(found, version)
        tiers.keep_hot(key, variant, found)
        return found

    @contextlib.asynccontextmanager
    async def last_look(
        self, decision: Decision, plan: Plan, absent: Absent
    ) -> AsyncIterator[CachedResponse | Absent]:
        """The look-up that comes right before a call. No other process makes that call during the block."""
        if absent.version is None:
            yield absent
        elif self._lock is None:
            unchanged = absent.version == self._tiers.version(decision.key)
            yield absent if unchanged else await self.look_up(decision, plan)
        else:
            with self._lock.interested(decision.slot):
                yield await self._look_or_claim(self._lock, decision, plan)

    async def _look_or_claim(
        self, lock: CacheLock, decision: Decision, plan: Plan
    ) -> CachedResponse | Absent:
        pause_s = PEER_POLL_S[0]
        while True:
            won = await lock.claim(decision.slot)
            # The winner looks too: the last holder may have finished just before.
            found = await self.look_up(decision, plan)
            if won or isinstance(found, CachedResponse):
                return found
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, PEER_POLL_S[1])

    # Recording

    def check_room(self) -> None:
        """Refuse a request whose event could not be queued. Call it before serving or spending."""
        self._writer.check_room()

    @property
    def full(self) -> bool:
        return self._writer.full

    @property
    def queued_events(self) -> int:
        return self._writer.queued_events

    async def record_hit(
        self, decision: Decision, miss_id: bytes | None, usage: Usage, upstream_ms: int, received: float
    ) -> None:
        """Commit a hit: the caller's labels, and the numbers of its miss."""
        now = time_ns() // 1_000_000
        hit = Event(new_id(now), now, decision.signature, decision.labels, usage, upstream_ms, miss_id)
        try:
            await self._writer.append(hit)
        finally:
            self._activity.note(Report("hit", 200, perf_counter() - received, decision, hit, None))

    async def record_miss(
        self, decision: Decision, reason: Reason | None, spend: Spend, answer: Answer | None, received: float
    ) -> Event:
        """Commit a miss, and its answer if that is to be stored, which is served from now on."""
        now, (outcome, usage, upstream_ms, generation_id, details, status) = now_ms(), spend
        signature, labels = decision.signature, decision.labels
        miss = Event(new_id(now), now, signature, labels, usage, upstream_ms, None, outcome, generation_id)
        miss.details = details._replace(reason=reason and reason.value)
        entry = await self._entry(decision, miss, answer) if answer else None
        if entry:
            self._tiers.queued(entry)
        try:
            await self._writer.append(miss, entry)
        finally:
            result = reason.result if reason else "miss"
            self._activity.note(Report(result, status, perf_counter() - received, decision, miss, reason))
        return miss

    async def record_settlement(self, first: Event, found: Usage) -> Event:
        """Commit what a miss lacked. The store keeps one settlement for each miss, and skips any other."""
        settlement = first.settlement(new_id(now_ms()), found)
        await self._writer.append(settlement)
        if first.outcome is Outcome.STORED:
            with contextlib.suppress(StoreError):
                await self._tiers.catch_up()  # So that the very next hit repeats it.
        return settlement

    def unwritten_misses(self) -> list[Event]:
        """The misses and settlements that are queued. One that is being committed may be in the store too."""
        return self._writer.unwritten_misses()

    async def _entry(self, decision: Decision, miss: Event, answer: Answer) -> Entry:
        return Entry(
            decision.labels,
            decision.signature,
            decision.sample,
            decision.context,
            decision.form,
            answer.content_type,
            answer.body,
            miss.timestamp_ms,
            answer.generation_id,
            miss.id,
            await offload_if_large(len(answer.params), pack, answer.params) if self._keep_params else None,
            answer.asked_us,
            answer.replaces,
            miss.usage,
            miss.upstream_ms,
        )

    async def delete(self, where: Filter) -> int:
        """Erase entries, and say how many."""
        try:
            return await self._store.cache.delete(where)
        finally:
            await self._tiers.catch_up()  # A delete that failed may have got part of the way.

    # Upkeep

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """The block in which it can be used. Raises StoreError if it ends with events unwritten."""
        jobs = [self._writer.run, self._reader.run, self._tiers.watch, self._upkeep]
        async with in_background(*jobs, *([self._lock.run] if self._lock else [])):
            try:
                await self._tiers.catch_up()
                yield
            finally:
                await self._flush()
        if lost := self.queued_events:
            causes = "; ".join(self._health.faults.values())
            raise StoreError(f"stopped with {lost} events unwritten: {causes}")

    async def _upkeep(self) -> None:
        while True:
            await asyncio.sleep(UPKEEP_S)
            await self._tidy()

    async def _tidy(self) -> None:
        # If the store is in trouble, the writer says so and needs the connection more.
        with contextlib.suppress(StoreError):
            while not self._health.faults and await self._store.tidy():
                pass

    async def _flush(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(FINAL_FLUSH_S):
                while self.queued_events:
                    await asyncio.sleep(0.01)
                if self._lock:
                    await self._lock.sync()
                await self._tidy()
