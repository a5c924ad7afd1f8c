"""One answer, many readers. A flight belongs to none of them."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

from proxy import limits
from proxy.load import Load
from storage.records import Event

PIECE_BYTES = 256 * limits.KIB

H = TypeVar("H")


class Rider:
    __slots__ = ("position",)

    def __init__(self) -> None:
        self.position = 0


class Flight(Generic[H]):
    """The call feeds it. Each rider takes, at its own pace, what has been released."""

    def __init__(self, load: Load, *, needs_riders: bool) -> None:
        self.head: H | None = None
        self.needs_riders = needs_riders
        """If so, the call is cancelled when the last one leaves."""
        self.joinable = True
        self.deserted = False
        self.broken = False
        self.miss: Event | None = None
        self.landed = False
        self.size = 0
        self.task: asyncio.Task[None] | None = None
        self._load = load
        self._body = bytearray()
        self._dropped = 0
        self._released = 0
        self._riders: set[Rider] = set()
        self._changed = asyncio.Event()

    def _announce(self) -> None:
        self._changed.set()
        self._changed.clear()

    # The call's side

    def begin(self, head: H) -> None:
        self.head = head
        self._announce()

    def feed(self, chunk: bytes, released: int) -> None:
        self._body += chunk
        self.size += len(chunk)
        self._load.buffered_bytes += len(chunk)
        if released > self._released:
            self._released = released
            self._announce()

    def body(self) -> bytes:
        return bytes(self._body)

    async def shed(self) -> None:
        """For an answer too large to keep: go at the fastest rider's pace, and drop what all have read.

        A rider that falls a whole entry's size behind is cut off.
        """
        self.joinable = False
        self._released = max(self._released, self.size - PIECE_BYTES)
        self._announce()
        while (
            self._riders and self._released - max(rider.position for rider in self._riders) > 4 * PIECE_BYTES
        ):
            await self._changed.wait()
        slowest = min((rider.position for rider in self._riders), default=self._released)
        self._drop(max(slowest, self._released - max(limits.MAX_ENTRY_BYTES, 4 * PIECE_BYTES), self._dropped))

    def land(self) -> None:
        self.landed, self.joinable = True, False
        self._announce()
        if not self._riders:
            self._drop(self.size)

    def _drop(self, position: int) -> None:
        del self._body[: position - self._dropped]
        self._load.buffered_bytes -= position - self._dropped
        self._dropped = position

    # A rider's side

    def board(self) -> Rider:
        rider = Rider()
        self._riders.add(rider)
        return rider

    def leave(self, rider: Rider) -> None:
        self._riders.remove(rider)
        if not self.landed:
            self._announce()
        if self._riders:
            return
        if self.landed:
            self._drop(self.size)
        elif self.needs_riders and self.task:
            self.joinable, self.deserted = False, True
            self.task.cancel()

    async def wait_for_head(self) -> H | None:
        """None if the call was stopped before it had one."""
        while self.head is None and not self.landed:
            await self._changed.wait()
        return self.head

    def has_piece(self, rider: Rider) -> bool:
        return rider.position < self._released

    async def next_piece(self, rider: Rider) -> bytes:
        """Empty once the flight has landed and only its end is left."""
        while rider.position == self._released and not self.landed:
            await self._changed.wait()
        if rider.position < self._dropped:
            return b""
        start = rider.position - self._dropped
        piece = bytes(self._body[start : start + min(PIECE_BYTES, self._released - rider.position)])
        rider.position += len(piece)
        if not self.joinable:
            self._announce()
        return piece

    def end(self, rider: Rider) -> bytes | None:
        """What was held back for the commit. None for a rider that was cut off."""
        return None if rider.position < self._dropped else bytes(self._body[rider.position - self._dropped :])


class Flights(Generic[H]):
    """The calls under way, by the slot that later callers look for."""

    def __init__(self, load: Load) -> None:
        self._load = load
        self._by_slot: dict[bytes, Flight[H]] = {}
        self._all: set[Flight[H]] = set()

    def joinable(self, slot: bytes) -> Flight[H] | None:
        flight = self._by_slot.get(slot)
        return flight if flight and flight.joinable else None

    def launch(
        self,
        slot: bytes | None,
        flight: Flight[H],
        call: Callable[[], Coroutine[Any, Any, None]],
        weight: int,
    ) -> None:
        """Without a slot nobody can join. `weight` is the bytes that the call holds besides its answer."""

        # A callback, since a task that is cancelled before its first step never enters a `finally`.
        def finished(task: asyncio.Task[None]) -> None:
            self._all.remove(flight)
            if slot is not None and self._by_slot.get(slot) is flight:
                del self._by_slot[slot]
            self._load.calls -= 1
            self._load.buffered_bytes -= weight
            flight.task = None
            if not flight.landed:
                flight.broken = True
                flight.land()

        self._all.add(flight)
        if slot is not None:
            self._by_slot[slot] = flight
        self._load.calls += 1
        self._load.buffered_bytes += weight
        flight.task = asyncio.create_task(call())
        flight.task.add_done_callback(finished)

    async def stop(self) -> None:
        """Cut every call short. Each still records what it knows."""
        if tasks := [flight.task for flight in self._all if flight.task]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
