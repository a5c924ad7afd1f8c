"""Group commit: whatever arrives during one commit shares the next."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Sequence
from itertools import chain

from proxy import limits
from proxy.cache.batch import Batch, size_of
from proxy.cache.gathering import gather
from proxy.cache.health import WRITE, Health
from proxy.cache.patience import Patience
from storage.interfaces import Ledger, RecordRefusedError, StoreError, StoreFullError
from storage.records import Entry, Event

RETRY_S = 0.2
BATCH_EVENTS = 2000
BATCH_BYTES = 8 * limits.MIB
LARGE_BYTES = limits.MIB
MOST_SURPRISES = 5

log = logging.getLogger("runic")


class GroupCommitWriter:
    """The queue of events and entries on their way to the store.

    A large answer is committed alone, in a second lane that takes turns with the first, so that small
    callers never wait behind many. `on_gone` is told of each entry that leaves the queue, written or not,
    and `on_late` of those whose callers are let go before that.
    """

    def __init__(
        self,
        ledger: Ledger,
        health: Health,
        patience: Patience,
        on_gone: Callable[[Entry], None],
        on_late: Callable[[Sequence[Entry]], None],
    ) -> None:
        self._ledger = ledger
        self._health = health
        self._patience = patience
        self._on_gone = on_gone
        self._on_late = on_late
        self._loop = asyncio.get_running_loop()
        self._small: deque[Batch] = deque()
        self._large: deque[Batch] = deque()
        self._open: Batch | None = None
        self._open_large: dict[bytes | None, Batch] = {}
        """By the id of their miss, whose hits must not get ahead of it."""
        self._wake = asyncio.Event()
        self._writing = asyncio.Lock()
        self.queued_events = 0
        self.queued_bytes = 0

    def append(self, event: Event, entries: Sequence[Entry] = ()) -> asyncio.Future[None]:
        """Done once committed, or once the store has kept a caller waiting too long. It stays queued then."""
        size = size_of(entries) if entries else 0
        if size > LARGE_BYTES:
            batch = self._open_large[event.id] = self._start(self._large)
        elif self._open_large and event.miss_id in self._open_large:
            batch = self._open_large[event.miss_id]
        elif self._open and len(self._open.events) < BATCH_EVENTS and self._open.bytes < BATCH_BYTES:
            batch = self._open
        else:
            batch = self._open = self._start(self._small)
        batch.events.append(event)
        self.queued_events += 1
        if entries:
            batch.entries += entries
            batch.bytes += size
            self.queued_bytes += size

        waiter: asyncio.Future[None] = self._loop.create_future()
        if WRITE in self._health.stalled:
            self._on_late(entries)
            waiter.set_result(None)
        else:
            batch.waiters.append(waiter)
        return waiter

    def probe(self) -> None:
        """Find out whether the store can be written, unless a commit is doing so."""
        if not (self._small or self._large):
            self._open = self._start(self._small)

    def _start(self, lane: deque[Batch]) -> Batch:
        lane.append(batch := Batch())
        self._wake.set()
        return batch

    def unwritten_misses(self) -> list[Event]:
        return [event for batch in chain(self._small, self._large) for event in batch.events if event.outcome]

    async def withdraw(self, doomed: Callable[[Entry], bool]) -> int:
        """Take entries out of the queue, and say how many. One that is being written is waited for."""
        if not any(doomed(entry) for batch in chain(self._small, self._large) for entry in batch.entries):
            return 0
        async with self._writing:
            return sum(self._drop(batch, doomed) for batch in chain(self._small, self._large))

    def _drop(self, batch: Batch, doomed: Callable[[Entry], bool]) -> int:
        entries, batch.entries = batch.entries, []
        for entry in entries:
            (self._on_gone if doomed(entry) else batch.entries.append)(entry)
        self.queued_bytes -= batch.bytes - size_of(batch.entries)
        batch.bytes = size_of(batch.entries)
        return len(entries) - len(batch.entries)

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            while self._small or self._large:
                if self._small:
                    await gather(self._small[0].events)
                    await self._commit_oldest(self._small)
                if self._large:
                    await self._commit_oldest(self._large)

    async def _commit_oldest(self, lane: deque[Batch]) -> None:
        countdown = self._patience.countdown(self._stall)
        try:
            while not await self._attempt(lane):
                await asyncio.sleep(RETRY_S)
        finally:
            countdown.cancel()

    async def _attempt(self, lane: deque[Batch]) -> bool:
        """Try to commit the lane's oldest batch. False if the store must be given time."""
        async with self._writing:
            batch = lane[0]
            if batch is self._open:
                self._open = None
            elif batch.events:
                self._open_large.pop(batch.events[0].id, None)
            try:
                await self._write(lane)
            except Exception as error:
                self._health.fail(WRITE, error)
                return False
            self._health.recover(WRITE)
            batch = lane.popleft()
            self.queued_events -= len(batch.events)
            self.queued_bytes -= batch.bytes
            for entry in batch.entries:
                self._on_gone(entry)
            batch.release()
            return True

    async def _write(self, lane: deque[Batch]) -> None:
        """Write the oldest batch, or its first event: a record at fault must not hold up the rest."""
        while True:
            batch = lane[0]
            try:
                return await self._ledger.append(batch.events, batch.entries)
            except Exception as error:
                if not _blames(batch, error):
                    raise
                if len(batch.events) == 1:
                    return await self._salvage(batch, error)
                lane.extendleft(reversed(lane.popleft().split()))

    async def _salvage(self, batch: Batch, cause: Exception) -> None:
        """Keep the event of an answer that cannot be kept."""
        (event,) = batch.events
        try:
            await self._ledger.append([event])
        except Exception as error:
            if isinstance(error, StoreFullError) or not _blames(batch, error):
                raise
            log.error("the store refused an event, which is lost: %s: %r", error, event)
        else:
            try:  # Space may have come free just now.
                await self._ledger.append([], batch.entries)
                return
            except Exception:
                log.error("the answer to %s is in the ledger, but was not stored: %s", event.signature, cause)
        self._drop(batch, lambda _: True)

    def _stall(self) -> None:
        self._health.stall(WRITE)
        for batch in chain(self._small, self._large):
            self._on_late(batch.entries)
            batch.release()


def _blames(batch: Batch, error: Exception) -> bool:
    """Whether the batch may be at fault, so that trying it again as it is would be of no use."""
    if isinstance(error, StoreFullError):
        return bool(batch.entries)
    if isinstance(error, StoreError):
        return isinstance(error, RecordRefusedError) and bool(batch.events)
    batch.surprises += 1
    return batch.surprises >= MOST_SURPRISES and bool(batch.events)
