"""The one door to stored answers: look up, record a hit, record a miss, delete."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from functools import partial
from time import perf_counter, time_ns

from proxy import limits
from proxy.cache.health import WRITE, Health
from proxy.cache.late import LateEntries
from proxy.cache.lock import CacheLock, pauses
from proxy.cache.order import Order
from proxy.cache.patience import Patience
from proxy.cache.reader import KEYS_PER_READ, BatchReader
from proxy.cache.response import CachedResponse, choose, young_enough
from proxy.cache.results import Absent, Answer, Spend
from proxy.cache.tiers import Tiers
from proxy.cache.upkeep import Upkeep
from proxy.cache.writer import GroupCommitWriter
from proxy.decision.decision import Decision
from proxy.decision.policy import Plan, Reason
from proxy.errors import RefusalError
from proxy.observe.activity import Activity, Report
from proxy.settings import Settings
from proxy.util.jobs import Job, in_background
from proxy.util.units import now_ms
from storage.ids import new_id
from storage.interfaces import Store, StoreError
from storage.location import Kind
from storage.records import NO_SHARE, Entry, Event, Filter, Outcome, Share, Usage

__all__ = ["Absent", "Answer", "Cache", "Spend"]

FINAL_FLUSH_S = 5.0
WITHDRAW_S = 10.0


class Cache:
    """One process's view of the store. All that serves or stores an answer goes through it."""

    def __init__(self, store: Store, settings: Settings, health: Health, activity: Activity) -> None:
        self._store = store
        self._keep_params = settings.keep_params
        self._retain_s = settings.retain_s
        self._health = health
        self._activity = activity
        self.patience = patience = Patience(
            lambda: WRITE not in health.faults and store.busy(), lambda: self._writer.probe()
        )
        self._reader = BatchReader(
            store.cache, health, patience if settings.store.kind is Kind.POSTGRES else None
        )
        self._tiers = Tiers(store.cache, self._reader, health)
        self._late = LateEntries(store.cache, self._tiers, self.delete)
        self._writer: GroupCommitWriter = GroupCommitWriter(
            store.ledger, health, patience, self._tiers.dequeued, self._late.note
        )
        self._lock = CacheLock(store.claims, health, patience) if settings.has_peers else None
        self._order = Order(store.cache, self._tiers, health, patience)
        self._upkeep = Upkeep(store, health, self.delete)

    # Looking up

    async def look_up(self, decision: Decision, plan: Plan) -> CachedResponse | Absent:
        if plan.skip is not None:
            return Absent(plan.skip)
        tiers, key = self._tiers, decision.key
        variant = (decision.form, plan.zero_usage, plan.ban, decision.names)
        hot = tiers.hot(key, variant)
        if hot and young_enough(hot.created_ms, plan.max_age_ms):
            return hot
        while True:
            entries = await tiers.read(key)
            version = tiers.version(key)
            if not entries:
                return Absent(Reason.NEW, version)
            found = await choose(entries, decision, plan)
            if version == tiers.version(key):
                break
        if isinstance(found, Reason):
            return Absent(found, version, max(entry.asked_us for entry in entries))
        tiers.keep_hot(key, variant, found)
        return found

    async def look_up_each(self, decisions: Sequence[Decision], plan: Plan) -> list[Entry | Absent]:
        """The entries of a batch's inputs, as they are stored. Others' look-ups get their turns between."""
        if plan.skip is not None:
            return [Absent(plan.skip)] * len(decisions)
        found: list[Entry | Absent] = []
        for start in range(0, len(decisions), KEYS_PER_READ):
            some = decisions[start : start + KEYS_PER_READ]
            for decision, entries in zip(
                some, await self._tiers.read_each([d.key for d in some]), strict=True
            ):
                entry = next((entry for entry in entries if entry.form == decision.form), None)
                if entry and young_enough(entry.created_ms, plan.max_age_ms):
                    found.append(entry)
                else:
                    order = max((entry.asked_us for entry in entries), default=0)
                    found.append(Absent(Reason.TOO_OLD if entry else Reason.NEW, order=order))
        return found

    @contextlib.asynccontextmanager
    async def last_look(
        self, decision: Decision, plan: Plan, absent: Absent, on_wait: Callable[[bool], None]
    ) -> AsyncIterator[CachedResponse | Absent]:
        """The look-up that comes right before a call. No other process makes that call during the block.

        While another process is making it, `on_wait` is called a few times a second, with whether
        that process is likely to finish it.
        """
        if absent.version is None:
            yield absent
        elif self._lock is None:
            unchanged = absent.version == self._tiers.version(decision.key)
            yield absent if unchanged else await self.look_up(decision, plan)
        else:
            with self._lock.interested(slots := {decision.slot}):
                for pause_s in pauses():
                    won = await self._lock.claim(slots)
                    # The winner looks too: the last holder may have finished just before.
                    found = await self.look_up(decision, plan)
                    if won or isinstance(found, CachedResponse):
                        break
                    on_wait(not self._lock.is_lapsing(decision.slot))
                    await asyncio.sleep(pause_s)
                yield found

    @contextlib.asynccontextmanager
    async def claimed(self, decisions: Sequence[Decision]) -> AsyncIterator[Sequence[Decision]]:
        """Those for which no other process is making a call, and none will during the block."""
        if self._lock is None:
            yield decisions
            return
        by_slot = {decision.slot: decision for decision in decisions}
        with self._lock.interested(by_slot.keys()):
            won = await self._lock.claim(set(by_slot))
            yield [decision for slot, decision in by_slot.items() if slot in won]

    @contextlib.asynccontextmanager
    async def announced(self, group: bytes) -> AsyncIterator[int]:
        """Let other processes see a call of this group during the block. Gives how many they have."""
        if self._lock is None:
            yield 0
        else:
            async with self._lock.announced(group) as elsewhere:
                yield elsewhere

    async def next_order(self, keys: Collection[bytes]) -> int:
        """For a call that is about to start, and whose answers are to replace those of these keys."""
        return await self._order.next(keys)

    # Recording

    @property
    def full(self) -> bool:
        """Whether the store cannot be written, and the queue has no room for another answer."""
        return self._out_of_room(limits.MAX_QUEUED_BYTES)

    def _out_of_room(self, most_bytes: float) -> bool:
        writer = self._writer
        return (
            writer.queued_events >= limits.MAX_QUEUED_EVENTS or writer.queued_bytes >= most_bytes
        ) and WRITE in self._health.faults

    def check_room(self, *, for_answer: bool = True) -> None:
        """Refuse a request whose record could not be queued. Call it before serving or spending."""
        if self._health.faults and self._out_of_room(limits.MAX_QUEUED_BYTES if for_answer else float("inf")):
            raise RefusalError(
                503,
                "Runic cannot write to its store, and its queue of unwritten events is full. "
                "Its log names the cause; retry once that is mended.",
                headers={"Retry-After": "5"},
            )

    @property
    def queued_events(self) -> int:
        return self._writer.queued_events

    def unwritten_misses(self) -> list[Event]:
        """The misses and settlements that are queued. One that is being committed may be in the store too."""
        return self._writer.unwritten_misses()

    async def record_hit(
        self,
        decision: Decision,
        miss_id: bytes | None,
        usage: Usage,
        upstream_ms: int,
        received: float,
        *,
        renamed: bool = False,
        inputs_reused: int = 0,
        apportioned: Share = NO_SHARE,
    ) -> None:
        """Commit a hit: the caller's labels, and the numbers of its miss."""
        now = time_ns() // 1_000_000
        hit = Event(new_id(now), now, decision.signature, decision.labels, usage, upstream_ms, miss_id)
        hit.renamed, hit.inputs_reused, hit.apportioned = renamed, inputs_reused, apportioned
        try:
            await self._writer.append(hit)
        finally:
            self._activity.note(Report("hit", 200, perf_counter() - received, decision, hit, None))

    async def record_miss(
        self,
        decision: Decision,
        reason: Reason | None,
        spend: Spend,
        answers: Sequence[Answer] | None,
        received: float,
    ) -> Event:
        """Commit a miss, and the answers that are to be stored, which are served from now on."""
        now, status = now_ms(), spend.status
        signature, labels, answers = decision.signature, decision.labels, answers or ()
        miss = Event(
            new_id(now),
            now,
            signature,
            labels,
            spend.usage,
            spend.upstream_ms,
            outcome=spend.outcome,
            generation_id=spend.generation_id,
            reason=reason and reason.value,
            judged=spend.judged,
            inputs_reused=spend.inputs_reused,
            apportioned=spend.apportioned,
            job=spend.job,
        )
        entries = [answer.entry(miss, len(answers), keep_params=self._keep_params) for answer in answers]
        for entry in entries:
            self._tiers.queued(entry)
        try:
            await self._writer.append(miss, entries)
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

    async def delete(self, where: Filter) -> int:
        """Erase entries, those that are still queued too, and say how many."""
        try:
            async with asyncio.timeout(WITHDRAW_S):
                withdrawn = await self._writer.withdraw(where.matches_entry)
        except TimeoutError:
            raise StoreError("it does not answer") from None
        try:
            return withdrawn + await self._store.cache.delete(where)
        finally:
            await self._tiers.catch_up()  # A delete that failed may have got part of the way.

    # Running

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """The block in which it can be used. Raises StoreError if it ends with events unwritten."""
        jobs: list[Job] = [self._writer.run, self._reader.run, self._tiers.watch]
        jobs += [self._late.watch, self._upkeep.keep_tidy]
        if self._lock:
            jobs.append(self._lock.run)
        if self._retain_s:
            jobs.append(partial(self._upkeep.keep_erasing, self._retain_s))
        await self._tiers.catch_up()
        async with in_background(*jobs):
            try:
                yield
            finally:
                await self._flush()
        if lost := self.queued_events:
            causes = "; ".join(self._health.faults.values())
            raise StoreError(f"stopped with {lost} events unwritten: {causes}")

    async def _flush(self) -> None:
        """A store that is only busy is waited for, however long the queue."""
        while self.queued_events and WRITE not in self._health.faults:
            await asyncio.sleep(0.01)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(FINAL_FLUSH_S):
                while self.queued_events:
                    await asyncio.sleep(0.01)
                await self._late.check()
                if self._lock:
                    await self._lock.sync()
                await self._upkeep.tidy()
