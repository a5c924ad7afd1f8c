"""What one commit holds, and who waits for it."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable

from storage.records import Entry, Event


def size_of(entries: Iterable[Entry]) -> int:
    return sum([entry.size for entry in entries])


class Batch:
    """Events, with the entries that their misses paid for."""

    __slots__ = ("bytes", "entries", "events", "surprises", "waiters")

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.entries: list[Entry] = []
        self.bytes = 0
        self.waiters: list[asyncio.Future[None]] = []
        self.surprises = 0
        """How often writing it has failed in a way that no store should."""

    def release(self) -> None:
        for waiter in self.waiters:
            if not waiter.done():
                waiter.set_result(None)
        self.waiters.clear()

    def split(self) -> "list[Batch]":
        """A batch for each event. All callers wait for the last."""
        paid_for = defaultdict(list)
        for entry in self.entries:
            paid_for[entry.miss_id].append(entry)
        parts = [Batch() for _ in self.events]
        for part, event in zip(parts, self.events, strict=True):
            part.events, part.entries = [event], paid_for[event.id]
            part.bytes, part.surprises = size_of(part.entries), self.surprises
        parts[-1].waiters = self.waiters
        return parts
