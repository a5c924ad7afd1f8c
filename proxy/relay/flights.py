"""Launches flights, and finds one for a later caller to join."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from proxy.http.admission import Admission
from proxy.relay.flight import Flight


class Flights:
    """The calls under way, by the slot that later callers look for."""

    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self._by_slot: dict[bytes, Flight] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def joinable(self, slot: bytes) -> Flight | None:
        flight = self._by_slot.get(slot)
        return flight if flight and flight.joinable else None

    def launch(
        self,
        slot: bytes | None,
        call: Callable[[Flight], Coroutine[Any, Any, None]],
        *,
        streamed: bool,
        names: tuple[str, ...] = (),
    ) -> Flight:
        """Start a call. Without a slot nobody can join it. A stream is cancelled when all have left."""
        self._admission.check_room_for_call()
        flight = Flight(self._admission, names, needs_subscribers=streamed)

        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.remove(task)
            self._admission.calls -= 1
            if slot is not None and self._by_slot.get(slot) is flight:
                del self._by_slot[slot]

        if slot is not None:
            self._by_slot[slot] = flight
        self._admission.calls += 1
        task = flight.run(call(flight))
        self._tasks.add(task)
        task.add_done_callback(ended)
        return flight

    async def stop(self) -> None:
        """Cut every call short. Each still records what it knows."""
        if tasks := list(self._tasks):
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
