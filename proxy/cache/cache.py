"""The one door to stored answers: look up, record a hit, record a miss, delete."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Collection, Sequence
from functools import partial

from proxy.cache.claims import Claims
from proxy.cache.health import WRITE, Health
from proxy.cache.order import Order
from proxy.cache.outage import LateWrites
from proxy.cache.results import Absent
from proxy.cache.tiers import Tiers
from proxy.cache.timeout import StoreTimeout
from proxy.cache.upkeep import Upkeep
from proxy.cache.writer import GroupCommitWriter
from proxy.decision.decision import Decision
from proxy.settings import Settings
from proxy.util.jobs import Job, in_background
from proxy.util.units import now_ms
from storage.ids import new_id
from storage.interfaces import Store, StoreError
from storage.location import Kind
from storage.records import Entry, Event, Filter, Outcome, Step, Usage

FINAL_UPKEEP_S = 5.0
WITHDRAW_S = 10.0


class Cache:
    """One process's view of the store. All that serves or stores an answer goes through it."""

    def __init__(self, store: Store, settings: Settings, health: Health) -> None:
        self._store = store
        self._retain_s = settings.retain_s
        self._health = health
        self.timeout = timeout = StoreTimeout(
            lambda: WRITE not in health.faults and store.busy(), lambda: self._writer.probe()
        )
        self._tiers = Tiers(store, health, timeout if settings.store.kind is Kind.POSTGRES else None)
        self._late = LateWrites(settings.store.spill_prefix, store, self._tiers, health, self.delete)
        self._writer: GroupCommitWriter = GroupCommitWriter(
            store, health, timeout, self._late, self._tiers.dequeued
        )
        self.claims = Claims(store.claims, health, timeout) if settings.has_peers else None
        """None if no other process shares calls with this one."""
        self._order = Order(store, self._tiers, health, timeout)
        self._upkeep = Upkeep(store, health, self.delete)
        self.look_up = self._tiers.look_up
        self.check_room = self._writer.check_room

    def may_have_changed(self, decision: Decision, absent: Absent) -> bool:
        """Say whether this process has stored or removed anything under the key since that look-up."""
        return absent.version is not None and absent.version != self._tiers.version_of(decision)

    async def next_order(self, keys: Collection[bytes]) -> int:
        """For a call that is about to start, and whose answers are to replace those of these keys."""
        return await self._order.next(keys)

    @property
    def full(self) -> bool:
        """Whether the store cannot be written, and another answer could not be kept."""
        return not self._writer.has_room()

    @property
    def queued_events(self) -> int:
        return self._writer.queued_writes

    def unwritten_misses(self) -> list[Event]:
        """The misses and settlements that are queued. One that is being committed may be in the store too."""
        return self._writer.unwritten_misses()

    def commit(
        self, event: Event | None, entries: Sequence[Entry] = (), step: Step | None = None
    ) -> asyncio.Future[None]:
        """Queue what one request adds to the store. The entries are served from now on."""
        for entry in entries:
            self._tiers.queued(entry)
        return self._writer.append(event, entries, step)

    async def record_settlement(self, first: Event, found: Usage) -> Event:
        """Commit what a miss lacked. The store keeps one settlement for each miss, and skips any other."""
        settlement = first.settlement(new_id(now_ms()), found)
        await self._writer.append(settlement)
        if first.outcome is Outcome.STORED:
            with contextlib.suppress(StoreError):
                await self._tiers.catch_up()  # So that the very next hit repeats it.
        return settlement

    async def outdate(self, where: Filter, generation_id: str) -> None:
        """Have the entries that hand out this id replaced at their next use. They still serve offline."""
        with contextlib.suppress(StoreError, TimeoutError):
            async with self.timeout.limit():
                await self._store.entries.outdate(where, generation_id)
                await self._tiers.catch_up()

    async def delete(self, where: Filter) -> int:
        """Erase entries, those that are still queued too, and say how many."""
        try:
            async with asyncio.timeout(WITHDRAW_S):
                withdrawn = await self._writer.erase(where)
        except TimeoutError:
            raise StoreError("it does not answer") from None
        try:
            return withdrawn + await self._store.entries.delete(where)
        finally:
            await self._tiers.catch_up()  # A delete that failed may have got part of the way.

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Run its jobs during a block. Raise StoreError if that ends with events that are lost."""
        jobs: list[Job] = [self._writer.run, *self._tiers.jobs]
        jobs += [self._late.keep_saving, self._late.keep_applying_deletes, self._upkeep.keep_tidy]
        if self.claims:
            jobs.append(self.claims.run)
        if self._retain_s:
            jobs.append(partial(self._upkeep.keep_erasing, self._retain_s))
        await self._tiers.catch_up()
        await self._tiers.scanner.start()
        async with in_background(*jobs):
            try:
                yield
            finally:
                with contextlib.closing(self._late):
                    await self._writer.drain()
                if not self.queued_events:
                    await self._finish_upkeep()

    async def _finish_upkeep(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(FINAL_UPKEEP_S):
                await self._late.apply_deletes()
                await self._tiers.scanner.save()
                if self.claims:
                    await self.claims.sync()
                await self._upkeep.tidy()
