"""Group commit: whatever arrives during one commit shares the next."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable

from proxy import limits
from proxy.cache.gathering import gather
from proxy.cache.health import WRITE, Health
from proxy.errors import RefusalError
from storage.interfaces import Ledger, RecordRefusedError, StoreError
from storage.records import Entry, Event

RETRY_S = 0.2
BATCH_EVENTS = 2000
BATCH_BYTES = 16 * limits.MIB

log = logging.getLogger("runic")


class _Batch:
    """What one commit holds, and who waits for it."""

    __slots__ = ("bytes", "deadline", "entries", "events", "waiters")

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.entries: list[Entry] = []
        self.bytes = 0
        self.waiters: list[asyncio.Future[None]] = []
        self.deadline = 0.0

    def release(self) -> None:
        for waiter in self.waiters:
            if not waiter.done():
                waiter.set_result(None)
        self.waiters.clear()


class GroupCommitWriter:
    """The queue of events and entries on their way to the store. `on_written` is told of each entry."""

    def __init__(self, ledger: Ledger, health: Health, on_written: Callable[[Entry], None]) -> None:
        self._ledger = ledger
        self._health = health
        self._loop = asyncio.get_running_loop()
        self._batches: deque[_Batch] = deque()
        self._open: _Batch | None = None
        self._wake = asyncio.Event()
        self.queued_events = 0
        self.queued_bytes = 0
        self._on_written = on_written

    @property
    def full(self) -> bool:
        return self.queued_events >= limits.MAX_QUEUED_EVENTS or self.queued_bytes >= limits.MAX_QUEUED_BYTES

    def unwritten_misses(self) -> list[Event]:
        return [event for batch in self._batches for event in batch.events if event.outcome]

    def check_room(self) -> None:
        if self.full:
            raise RefusalError(
                503,
                "Runic cannot write to its store, and its queue of unwritten events is full. "
                "Its log names the cause; retry once that is mended.",
                headers={"Retry-After": "5"},
            )

    def append(self, event: Event, entry: Entry | None = None) -> asyncio.Future[None]:
        """Done once committed, or once the store has kept a caller waiting too long. It stays queued then."""
        batch = self._open
        if batch is None or len(batch.events) >= BATCH_EVENTS or batch.bytes >= BATCH_BYTES:
            batch = self._open = _Batch()
            self._batches.append(batch)
            self._wake.set()
        batch.events.append(event)
        self.queued_events += 1
        if entry is not None:
            size = len(entry.body) + len(entry.params or b"")
            batch.entries.append(entry)
            batch.bytes += size
            self.queued_bytes += size

        waiter: asyncio.Future[None] = self._loop.create_future()
        if self._health.stalled:
            waiter.set_result(None)
        else:
            if not batch.waiters:
                batch.deadline = self._loop.time() + limits.STORE_WAIT_S
            batch.waiters.append(waiter)
        return waiter

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            while self._batches:
                await self._commit_oldest()

    async def _commit_oldest(self) -> None:
        batch = self._batches[0]
        await gather(batch.events)
        if batch is self._open:
            self._open = None
        deadline = batch.deadline if batch.waiters else self._loop.time() + limits.STORE_WAIT_S
        timer = self._loop.call_at(deadline, self._stall)
        try:
            await self._write(batch.events, batch.entries)
        finally:
            timer.cancel()
        self._batches.popleft()
        self.queued_events -= len(batch.events)
        self.queued_bytes -= batch.bytes
        for entry in batch.entries:
            self._on_written(entry)
        self._health.recover(WRITE)
        batch.release()

    async def _write(self, events: list[Event], entries: list[Entry]) -> None:
        while True:
            try:
                return await self._ledger.append(events, entries)
            except RecordRefusedError as error:
                return await self._write_apart(events, entries, error)
            except StoreError as error:
                self._health.fail(WRITE, error)
                await asyncio.sleep(RETRY_S)

    async def _write_apart(self, events: list[Event], entries: list[Entry], cause: Exception) -> None:
        """One record that the store will never take must not hold up the rest."""
        if len(events) > 1:
            for event in events:
                await self._write([event], [entry for entry in entries if entry.miss_id == event.id])
        elif entries:
            log.error("the store refused the entry %s: %s", events[0].signature, cause)
            await self._write(events, [])
        else:
            log.error("the store refused an event, which is lost: %s: %r", cause, events[0])

    def _stall(self) -> None:
        self._health.stall(WRITE)
        for batch in self._batches:
            batch.release()
