"""Looks up, commits and deletes answers for one process, and runs the jobs that keep its store in order."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Collection, Sequence
from functools import partial
from time import time_ns

from proxy import limits
from proxy.cache.claims import Claims
from proxy.cache.health import WRITE, Health
from proxy.cache.lookup import AnswerFinder
from proxy.cache.outage import LateWrites
from proxy.cache.writer import GroupCommitWriter
from proxy.settings import Settings
from proxy.util.jobs import Job, every, in_background
from proxy.util.units import counted, now_ms
from storage.ids import new_id
from storage.interfaces import Store, StoreError
from storage.location import StoreKind
from storage.records import Entry, Event, Filter, Outcome, Step, Usage

FINAL_UPKEEP_S = 5.0
WITHDRAW_S = 10.0
TIDY_EVERY_S = 1.0
ERASE_EVERY_S = (1.0, 600.0)
"""A hundredth of the retention, within these bounds."""

log = logging.getLogger("runic")


class Cache:
    """One process's view of the store. All that serves or stores an answer goes through it."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self.health = health = Health(store.busy, reads_can_hang=settings.store.kind is StoreKind.POSTGRES)
        self.claims = Claims(store.claims, health) if settings.has_peers else None
        """None if no other process shares calls with this one."""
        self._store = store
        self._retain_s = settings.retain_s
        self._latest_order = 0
        self._finder = finder = AnswerFinder(store, health)
        self._late = LateWrites(settings.store.spill_prefix, store, finder, health, self.delete)
        self._writer = writer = GroupCommitWriter(store, health, self._late, finder.note_dequeued)
        self.look_up, self.may_have_changed = finder.look_up, finder.may_have_changed
        self.check_room, self.unwritten_misses = writer.check_room, writer.unwritten_misses

    @property
    def full(self) -> bool:
        """Whether the store cannot be written, and another answer could not be kept."""
        return not self._writer.has_room()

    @property
    def queued_events(self) -> int:
        return self._writer.queued_writes

    async def next_order(self, keys: Collection[bytes]) -> int:
        """Number a call whose answers will replace those of these keys, above every earlier call anywhere.

        The store counts, so that no clock can upset the order. The time is only a floor, for outages.
        """
        number = self._latest_order = max(self._latest_order + 1, time_ns() // 1000)
        stored = None
        if WRITE not in self.health.stalled:
            with contextlib.suppress(StoreError):
                async with self.health.time_limit():
                    stored = await self._store.next_order(keys, number)
        if stored is None:  # Then it is above all that can be seen from here.
            seen = [entry.write_order + 1 for key in keys for entry in await self._finder.read(key)]
            stored = max([number, *seen])
        self._latest_order = max(self._latest_order, stored)
        return stored

    def commit(
        self, event: Event | None, entries: Sequence[Entry] = (), step: Step | None = None
    ) -> asyncio.Future[None]:
        """Queue what one request adds to the store. The entries are served from now on."""
        for entry in entries:
            self._finder.note_queued(entry)
        return self._writer.append(event, entries, step)

    async def record_settlement(self, first: Event, found: Usage) -> Event:
        """Commit what a miss lacked. The store keeps one settlement for each miss, and skips any other."""
        settlement = first.settlement(new_id(now_ms()), found)
        await self.commit(settlement)
        if first.outcome is Outcome.STORED:
            with contextlib.suppress(StoreError):
                await self._finder.catch_up()  # So that the very next hit repeats it.
        return settlement

    async def outdate(self, where: Filter, generation_id: str) -> None:
        """Have the entries that hand out this id replaced at their next use. They still serve offline."""
        with contextlib.suppress(StoreError):
            async with self.health.time_limit():
                await self._store.entries.outdate(where, generation_id)
                await self._finder.catch_up()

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
            await self._finder.catch_up()  # A delete that failed may have got part of the way.

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Run its jobs during a block. Raise StoreError if that ends with events that are lost."""
        jobs: list[Job] = [self._writer.run, self._late.run, *self._finder.jobs]
        jobs += [every(limits.REMOVAL_POLL_S, self._late.apply_deletes), every(TIDY_EVERY_S, self._tidy)]
        if self.claims:
            jobs.append(self.claims.run)
        if self._retain_s:
            jobs.append(partial(self._erase_expired, self._retain_s))
        await self._finder.start()
        async with in_background(*jobs):
            try:
                yield
            finally:
                with contextlib.closing(self._late):
                    await self._writer.drain()
                if not self.queued_events:
                    await self._finish_upkeep()

    async def _tidy(self) -> None:
        """Let the store do its upkeep, unless it is in trouble: the writer then needs the connection more."""
        with contextlib.suppress(StoreError):
            while not self.health.faults and await self._store.tidy():
                pass

    async def _erase_expired(self, retain_s: float) -> None:
        expired = Filter(until_ms=max(0, now_ms() - round(retain_s * 1000)), run_texts=True)
        try:
            if await self._store.entries.scan(expired, limit=1):
                log.info("--retain erased %s", counted(await self.delete(expired), "answer"))
        except StoreError as error:
            log.warning("--retain could not erase old answers, and will try again: %s", error)
        await asyncio.sleep(min(max(ERASE_EVERY_S[0], retain_s / 100), ERASE_EVERY_S[1]))

    async def _finish_upkeep(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(FINAL_UPKEEP_S):
                await self._late.apply_deletes()
                await self._finder.scanner.save()
                if self.claims:
                    await self.claims.sync()
                await self._tidy()
