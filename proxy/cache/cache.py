"""The one door to stored answers: look up, record a hit, record a miss, delete."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Collection, Sequence
from functools import partial

from proxy import limits
from proxy.cache.claims import Claims
from proxy.cache.health import WRITE, Health
from proxy.cache.late import LateEntries
from proxy.cache.order import Order
from proxy.cache.patience import Patience
from proxy.cache.reader import BatchReader
from proxy.cache.results import Absent, Answer
from proxy.cache.tiers import Tiers
from proxy.cache.upkeep import Upkeep
from proxy.cache.writer import GroupCommitWriter
from proxy.decision.decision import Decision
from proxy.errors import RefusalError
from proxy.settings import Settings
from proxy.util.jobs import Job, in_background
from proxy.util.units import now_ms
from storage.ids import new_id
from storage.interfaces import Store, StoreError
from storage.location import Kind
from storage.records import Event, Filter, Outcome, Usage

FINAL_FLUSH_S = 5.0
WITHDRAW_S = 10.0


class Cache:
    """One process's view of the store. All that serves or stores an answer goes through it."""

    def __init__(self, store: Store, settings: Settings, health: Health) -> None:
        self._store = store
        self._keep_params = settings.keep_params
        self._retain_s = settings.retain_s
        self._health = health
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
        self.claims = Claims(store.claims, health, patience) if settings.has_peers else None
        """None if no other process shares calls with this one."""
        self._order = Order(store.cache, self._tiers, health, patience)
        self._upkeep = Upkeep(store, health, self.delete)
        self.look_up = self._tiers.look_up

    def may_have_changed(self, decision: Decision, absent: Absent) -> bool:
        """Say whether this process has stored or removed anything under the key since that look-up."""
        return absent.version is not None and absent.version != self._tiers.version(decision.key)

    async def next_order(self, keys: Collection[bytes]) -> int:
        """For a call that is about to start, and whose answers are to replace those of these keys."""
        return await self._order.next(keys)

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

    def commit(self, event: Event, answers: Sequence[Answer] = ()) -> asyncio.Future[None]:
        """Queue an event and the answers that it paid for, which are served from now on."""
        if not answers:
            return self._writer.append(event)
        entries = [answer.entry(event, len(answers), keep_params=self._keep_params) for answer in answers]
        for entry in entries:
            self._tiers.queued(entry)
        return self._writer.append(event, entries)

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

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """The block in which it can be used. Raises StoreError if it ends with events unwritten."""
        jobs: list[Job] = [self._writer.run, self._reader.run, self._tiers.watch]
        jobs += [self._late.watch, self._upkeep.keep_tidy]
        if self.claims:
            jobs.append(self.claims.run)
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
                if self.claims:
                    await self.claims.sync()
                await self._upkeep.tidy()
