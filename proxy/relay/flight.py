"""Shares one upstream call among any number of readers, none of whom owns it.

The call runs in a task of its own and feeds the flight. Each caller subscribes, and reads what has been
released at its own pace. The end of a reply is released only by `finish`, which follows the commit.

    STARTING ──────────────────┬──▶ RECEIVING ──▶ FINISHED
        └──▶ WAITING_FOR_PEER ─┘    (from any phase, if no reply comes)

A flight is registered under the slots of the answers that it will bring, and later callers join it by those.
When the last subscriber leaves, the call goes on until its orphan timeout cancels it. A reply that grows
past `most_bytes` is not kept: it flows at the fastest reader's pace, and what all have read is dropped.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from enum import Enum, auto
from typing import Any

from msgspec import Struct
from multidict import CIMultiDict

from proxy import limits
from proxy.decision.decision import Decision
from proxy.dialects.parser import as_id
from proxy.errors import RefusalError
from proxy.http.admission import Admission
from proxy.http.headers import GENERATION_ID
from proxy.http.prebuilt import PIECE_BYTES
from proxy.observe.activity import Failure
from proxy.relay.reply import Reply
from storage.records import Event, Outcome


class Phase(Enum):
    STARTING = auto()
    WAITING_FOR_PEER = auto()
    """Another process is making the call."""
    RECEIVING = auto()
    FINISHED = auto()


class Head(Struct, frozen=True):
    """The upstream's status, and its headers as they go to a caller."""

    status: int
    headers: CIMultiDict[str]

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def content_type(self) -> str:
        return self.headers.get("Content-Type", "application/json")

    @property
    def generation_id(self) -> str | None:
        return as_id(self.headers.get(GENERATION_ID))


class NoCall(Struct, frozen=True):
    """The answers were stored meanwhile, or the flight's first caller may not make the call. Others may."""

    refusal: RefusalError | None = None


Start = Head | NoCall | RefusalError
"""How a flight begins. A RefusalError says that the call was made, and got no reply."""


class Subscriber:
    """One reader's place in a flight."""

    __slots__ = ("position",)

    def __init__(self) -> None:
        self.position = 0


class Flight:
    """A reply as it arrives. Only the methods here change its state."""

    def __init__(self, decision: Decision, admission: Admission, registry: "dict[bytes, Flight]") -> None:
        self.decision = decision
        """That of the request which launched it."""
        self.phase = Phase.STARTING
        self.peer_is_alive = False
        self.cut: Outcome | None = None
        """Why the reply stopped short: ABANDONED if every caller left, or else INCOMPLETE."""
        self.stored: Event | None = None
        """Once it has finished: its miss, if the answer was stored."""
        self.failure: Failure | None = None
        """Once it has finished: what went wrong, if its status is an error."""
        self.size = 0
        self.most_bytes = limits.MAX_ENTRY_BYTES
        self._admission = admission
        self._registry = registry
        self._slots: set[bytes] = set()
        self._start: Start | None = None
        self._task: asyncio.Task[None] | None = None
        self._orphan_timeout_s: float | None = None
        self._cancel_timer: asyncio.TimerHandle | None = None
        self._body = bytearray()
        self._dropped = 0
        self._released = 0
        self._subscribers: set[Subscriber] = set()
        self._changed = asyncio.Event()

    def _wake(self) -> None:
        self._changed.set()
        self._changed.clear()

    # The call's side

    def run(self, call: Coroutine[Any, Any, None], slots: Iterable[bytes]) -> asyncio.Task[None]:
        """Start the call, and let others join by these slots."""
        for slot in slots:
            self._slots.add(slot)
            self._registry[slot] = self
        self._task = asyncio.create_task(call)
        return self._task

    def close_to_joiners(self, but: Iterable[bytes] = ()) -> None:
        """Give up all slots, or all but some."""
        for slot in self._slots.difference(but):
            self._slots.remove(slot)
            if self._registry.get(slot) is self:
                del self._registry[slot]

    def set_orphan_timeout(self, seconds: float | None) -> None:
        """Say how long the call goes on without a subscriber. None: to its end."""
        if seconds != self._orphan_timeout_s:
            self._orphan_timeout_s = seconds
            self._time_cancellation()

    def wait_for_peer(self, alive: bool) -> None:
        """Wake the subscribers, so that they can keep their callers from timing out."""
        self.phase, self.peer_is_alive = Phase.WAITING_FOR_PEER, alive
        self._wake()

    def begin(self, head: Head, *, held: bool = False) -> None:
        """Pass on the reply's head. If it is `held`, nothing goes out until the flight finishes."""
        self.phase, self._start, self.peer_is_alive = Phase.STARTING if held else Phase.RECEIVING, head, False
        if not held:
            self._wake()

    def feed(self, chunk: bytes, released: int) -> None:
        """Add bytes. `released` is how many of all so far may go out before the flight finishes."""
        self._body += chunk
        self.size += len(chunk)
        self._admission.buffered_bytes += len(chunk)
        if released > self._released:
            self._released = released
            if self.phase is Phase.RECEIVING:
                self._wake()

    @property
    def too_large(self) -> bool:
        return self.size > self.most_bytes

    def body(self) -> bytes | None:
        """Return all that has arrived, or None if that is too much to keep."""
        return None if self.too_large else bytes(self._body)

    async def wait_for_readers(self) -> None:
        """Pace a reply that is not kept. A subscriber that falls a whole entry's size behind is cut off."""
        self.close_to_joiners()
        self._released = max(self._released, self.size - PIECE_BYTES)
        self._wake()
        readers = self._subscribers
        while readers and self._released - max(reader.position for reader in readers) > 4 * PIECE_BYTES:
            await self._changed.wait()
        self._drop_read_bytes()

    def _drop_read_bytes(self) -> None:
        slowest = min((reader.position for reader in self._subscribers), default=self._released)
        self._drop(max(slowest, self._released - max(limits.MAX_ENTRY_BYTES, 4 * PIECE_BYTES), self._dropped))

    def _drop(self, position: int) -> None:
        del self._body[: position - self._dropped]
        self._admission.buffered_bytes -= position - self._dropped
        self._dropped = position

    def break_off(self) -> None:
        """Note that the reply stopped short of its end. It must reach every subscriber so."""
        self.cut = self.cut or Outcome.INCOMPLETE

    def finish(self, ending: Reply | NoCall | None = None) -> None:
        """Release the end of the reply, which must be booked by now, or say that no call was made."""
        self.phase, self._task = Phase.FINISHED, None
        if isinstance(ending, Reply):
            self._start, self.failure = ending.refusal or self._start, ending.failure
            self.stored = ending.event if ending.answers else None
        elif ending:
            self._start = ending
        self.set_orphan_timeout(None)
        self.close_to_joiners()
        self._wake()
        if not self._subscribers:
            self._drop(self.size)

    # A subscriber's side

    def subscribe(self) -> Subscriber:
        self._subscribers.add(subscriber := Subscriber())
        self._time_cancellation()
        return subscriber

    def unsubscribe(self, subscriber: Subscriber) -> None:
        self._subscribers.remove(subscriber)
        if self.phase is not Phase.FINISHED:
            self._wake()
            self._time_cancellation()
        elif not self._subscribers:
            self._drop(self.size)

    def _time_cancellation(self) -> None:
        if self._cancel_timer:
            self._cancel_timer.cancel()
            self._cancel_timer = None
        if not self._subscribers and self._orphan_timeout_s is not None:
            self._cancel_timer = asyncio.get_running_loop().call_later(self._orphan_timeout_s, self._abandon)

    def _abandon(self) -> None:
        if self._task:
            self.cut = Outcome.ABANDONED
            self.close_to_joiners()
            self._task.cancel()

    async def started(self, meanwhile: Callable[[], Awaitable[None]]) -> Start:
        """Wait for the flight to begin. `meanwhile` is awaited now and then while a peer makes the call."""
        while self.phase in (Phase.STARTING, Phase.WAITING_FOR_PEER):
            await self._changed.wait()
            if self.phase is Phase.WAITING_FOR_PEER:
                await meanwhile()
        return self._start or RefusalError(503, "Runic stopped before the upstream replied. Retry.")

    async def next_piece(self, subscriber: Subscriber) -> bytes:
        """Return the next released bytes, or none once the flight has finished and only its end is left."""
        while subscriber.position == self._released and self.phase is not Phase.FINISHED:
            await self._changed.wait()
        if subscriber.position < self._dropped:
            return b""
        start = subscriber.position - self._dropped
        piece = bytes(self._body[start : start + min(PIECE_BYTES, self._released - subscriber.position)])
        subscriber.position += len(piece)
        if self.too_large:
            self._drop_read_bytes()
            self._wake()
        return piece

    def single_piece(self) -> bytes | None:
        """Return the reply if it has finished well and is short enough for one write."""
        ready = self.phase is Phase.FINISHED and not self.cut
        return bytes(self._body) if ready and self.size <= PIECE_BYTES and not self._dropped else None

    def end(self, subscriber: Subscriber) -> bytes | None:
        """Return what was held back for the commit, or None for a subscriber that was cut off."""
        start = subscriber.position - self._dropped
        return None if start < 0 else bytes(self._body[start:])


class Flights:
    """The calls under way in this process."""

    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self._by_slot: dict[bytes, Flight] = {}
        self._by_task: dict[asyncio.Task[None], Flight] = {}
        self.joinable = self._by_slot.get

    def launch(
        self, decision: Decision, slots: Iterable[bytes], call: Callable[[Flight], Coroutine[Any, Any, None]]
    ) -> Flight:
        self._admission.check_room_for_call()
        self._admission.calls += 1
        flight = Flight(decision, self._admission, self._by_slot)
        task = flight.run(call(flight), slots)
        self._by_task[task] = flight
        task.add_done_callback(self._on_call_end)
        return flight

    def _on_call_end(self, task: asyncio.Task[None]) -> None:
        """Finish the flight however its call ended. A task that is cancelled early enters no `finally`."""
        self._admission.calls -= 1
        if (flight := self._by_task.pop(task)).phase is not Phase.FINISHED:
            flight.break_off()
            flight.finish()

    async def stop(self) -> None:
        """Cut every call short. Each still books what it knows."""
        if tasks := list(self._by_task):
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
