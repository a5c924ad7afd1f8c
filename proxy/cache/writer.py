"""Queues writes for the store, and commits them in groups.

How it works:

1. `append` puts a write in the open batch, and gives the caller a future to wait for.
2. `run` commits one batch at a time, and then releases its callers. Whatever arrives meanwhile shares the
   next commit. A large answer gets a batch of its own in a second lane. The lanes take turns, so a small
   write never waits behind many large ones.
3. If the store blames a batch, its writes are tried one by one. One that still fails loses its text, and
   keeps its event. After any other error the batch is tried again, for as long as it takes.
4. If a commit has got nowhere for `STORE_WAIT_S`, the store has *stalled*. Until a commit succeeds, all
   writes also go to `LateWrites`, which releases their callers once they are in its spill file.
5. If the queue fills meanwhile, or the spill file fails too, `check_room` refuses new work.
"""

import asyncio
import contextlib
import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from proxy import limits
from proxy.cache.health import SPILL, WRITE, Health
from proxy.cache.outage import LateWrites, Waiter, release_waiters
from proxy.errors import RefusalError
from proxy.util.jobs import let_batch_fill
from storage.interfaces import RecordRefusedError, Store, StoreError, StoreFullError
from storage.records import Entry, Event, Filter, Step
from storage.spill import Write, commit

RETRY_S = 0.2
FINAL_WAIT_S = 5.0
BATCH_WRITES = 2000
BATCH_BYTES = 8 * limits.MIB
LARGE_BYTES = limits.MIB
MAX_UNEXPECTED_ERRORS = 5

log = logging.getLogger("runic")


@dataclass(slots=True)
class _Batch:
    """What one commit holds, and who waits for it."""

    writes: list[Write] = field(default_factory=list)
    bytes: int = 0
    waiters: list[Waiter] = field(default_factory=list)
    unexpected_errors: int = 0

    def split(self) -> "list[_Batch]":
        """Make a batch of each write. All callers wait for the last."""
        parts = [_Batch([write], write.size, [], self.unexpected_errors) for write in self.writes]
        parts[-1].waiters = self.waiters
        return parts

    def is_blamed_by(self, error: Exception) -> bool:
        """Say whether it may be at fault itself, so that trying it again as it is would be of no use."""
        if isinstance(error, StoreFullError):
            return any(write.entries or write.size for write in self.writes)
        if isinstance(error, StoreError):
            return isinstance(error, RecordRefusedError) and bool(self.writes)
        self.unexpected_errors += 1
        return self.unexpected_errors >= MAX_UNEXPECTED_ERRORS and bool(self.writes)


class GroupCommitWriter:
    """The queue. `on_dequeued` is told of each entry that leaves the queue, written or not."""

    def __init__(
        self, store: Store, health: Health, late: LateWrites, on_dequeued: Callable[[Entry], None]
    ) -> None:
        health.on_slow = self.probe
        self._store = store
        self._health = health
        self._late = late
        self._on_dequeued = on_dequeued
        self._loop = asyncio.get_running_loop()
        self._small: deque[_Batch] = deque()
        self._large: deque[_Batch] = deque()
        self._open: _Batch | None = None
        self._open_large: dict[bytes | None, _Batch] = {}
        """By the id of their miss, whose hits must not get ahead of it."""
        self._wake = asyncio.Event()
        self._writing = asyncio.Lock()
        self.queued_writes = 0
        self.queued_bytes = 0

    def append(self, event: Event | None, entries: Sequence[Entry] = (), step: Step | None = None) -> Waiter:
        """Queue a write. The future is done once it is committed, or is in the spill file."""
        write = Write(event, entries, step)
        size = write.size if entries or step else 0
        if size > LARGE_BYTES:
            batch = self._add_batch(self._large)
            if event:
                self._open_large[event.id] = batch
        elif self._open_large and event and event.miss_id in self._open_large:
            batch = self._open_large[event.miss_id]
        elif self._open and len(self._open.writes) < BATCH_WRITES and self._open.bytes < BATCH_BYTES:
            batch = self._open
        else:
            batch = self._open = self._add_batch(self._small)
        batch.writes.append(write)
        batch.bytes += size
        self.queued_writes += 1
        self.queued_bytes += size

        waiter: Waiter = self._loop.create_future()
        if WRITE in self._health.stalled:
            self._late.add([write], [waiter])
        else:
            batch.waiters.append(waiter)
        return waiter

    def probe(self) -> None:
        """Find out whether the store can be written, unless a commit is doing so."""
        if not (self._small or self._large):
            self._open = self._add_batch(self._small)

    def _add_batch(self, lane: deque[_Batch]) -> _Batch:
        lane.append(batch := _Batch())
        self._wake.set()
        return batch

    def _batches(self) -> Iterator[_Batch]:
        return chain(self._large, self._small)  # A large miss before its hits, should they be spilled.

    def _writes(self) -> Iterator[Write]:
        return (write for batch in self._batches() for write in batch.writes)

    def unwritten_misses(self) -> list[Event]:
        """List the queued misses and settlements. One that is being committed may be in the store too."""
        return [write.event for write in self._writes() if write.event and write.event.outcome]

    def has_room(self, *, for_answer: bool = True) -> bool:
        """Say whether one more write could be kept: an event, or also an answer."""
        faults = self._health.faults
        if WRITE not in faults:
            return True
        if for_answer and (SPILL in faults or self.queued_bytes >= limits.MAX_QUEUED_BYTES):
            return False
        return self.queued_writes < limits.MAX_QUEUED_EVENTS

    def check_room(self, *, for_answer: bool = True) -> None:
        """Refuse a request whose record could not be kept. Call it before serving or spending."""
        if self._health.faults and not self.has_room(for_answer=for_answer):
            raise RefusalError(
                503,
                "Runic cannot write to its store, and has no other place left for this request's record. "
                "Its log names the cause; retry once that is mended.",
                headers={"Retry-After": "5"},
            )

    async def erase(self, where: Filter) -> int:
        """Erase queued text, and count the entries. If some of it is being written, wait for that first."""
        erased = 0
        if any(write.signatures_matching(where) for write in self._writes()):
            async with self._writing:
                erased = sum(self._erase_from(batch, where) for batch in self._batches())
        await self._late.note_erased()
        return erased

    def _erase_from(self, batch: _Batch, where: Filter) -> int:
        erased = [entry for write in batch.writes for entry in write.erase(where)]
        for entry in erased:
            self._on_dequeued(entry)
        self.queued_bytes -= batch.bytes
        batch.bytes = sum(write.size for write in batch.writes)
        self.queued_bytes += batch.bytes
        return len(erased)

    async def run(self) -> None:
        """Wait for writes, and commit them until none is left."""
        await self._wake.wait()
        while self._small or self._large:
            if self._small:
                await let_batch_fill(self._small[0].writes)
                await self._commit_oldest(self._small)
            if self._large:
                await self._commit_oldest(self._large)
        self._wake.clear()

    async def drain(self) -> None:
        """Empty the queue before a stop, or else spill it. A store that is only busy is waited for."""
        while self.queued_writes and WRITE not in self._health.faults:
            await asyncio.sleep(0.01)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(FINAL_WAIT_S):
                while self.queued_writes:
                    await asyncio.sleep(0.01)
        self._late.add(self._writes(), ())
        if not await self._late.save():
            causes = "; ".join(self._health.faults.values())
            raise StoreError(f"stopped with {self.queued_writes} events unwritten: {causes}")
        if self.queued_writes:
            log.warning("stopped with %d events in a file, which the next start takes in", self.queued_writes)

    async def _commit_oldest(self, lane: deque[_Batch]) -> None:
        with self._health.on_timeout(self._stall):
            while not await self._attempt(lane):
                await asyncio.sleep(RETRY_S)

    async def _attempt(self, lane: deque[_Batch]) -> bool:
        """Try to commit the lane's oldest batch. Return False if the store must be given time."""
        async with self._writing:
            batch = lane[0]
            if batch is self._open:
                self._open = None
            elif batch.writes and (event := batch.writes[0].event):
                self._open_large.pop(event.id, None)
            try:
                await self._commit_or_split(lane)
            except Exception as error:
                self._health.fail(WRITE, error)
                return False
            self._health.recover(WRITE)
            batch = lane.popleft()
            self.queued_writes -= len(batch.writes)
            self.queued_bytes -= batch.bytes
            self._late.note_committed(batch.writes)
            for write in batch.writes:
                for entry in write.entries:
                    self._on_dequeued(entry)
            release_waiters(batch.waiters)
            return True

    async def _commit_or_split(self, lane: deque[_Batch]) -> None:
        """Commit the oldest batch, or only its first write: one at fault must not hold up the rest."""
        while True:
            batch = lane[0]
            try:
                return await commit(self._store, batch.writes)
            except Exception as error:
                if not batch.is_blamed_by(error):
                    raise
                if len(batch.writes) == 1:
                    return await self._commit_event_alone(batch, error)
                lane.extendleft(reversed(lane.popleft().split()))

    async def _commit_event_alone(self, batch: _Batch, cause: Exception) -> None:
        """Keep the event of an answer that the store will not take."""
        (write,) = batch.writes
        try:
            await commit(self._store, [Write(write.event)])
        except Exception as error:
            if isinstance(error, StoreFullError) or not batch.is_blamed_by(error):
                raise
            log.error("the store refused an event, which is lost: %s: %r", error, write.event)
            return
        with contextlib.suppress(Exception):  # Space may have come free just now.
            await commit(self._store, [Write(None, write.entries, write.step)])
            return
        log.error("an answer was not stored, though its event is in the ledger: %s", cause)
        self._erase_from(batch, Filter())
        with contextlib.suppress(Exception):
            await commit(self._store, [Write(None, (), write.step)])

    def _stall(self) -> None:
        self._health.stall(WRITE)
        for batch in self._batches():
            self._late.add(batch.writes, batch.waiters)
            batch.waiters = []
