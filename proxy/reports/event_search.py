"""Goes through the ledger beside the entries, which alone keep the text of a request."""

from collections.abc import AsyncIterator, Callable, Collection
from dataclasses import dataclass, field, replace
from operator import attrgetter
from time import perf_counter
from typing import TypeVar

from proxy.limits import MAX_PAGE_SIZE
from proxy.reports.phrase import Phrase
from proxy.reports.search import Effort, Found, steps
from storage.interfaces import Store
from storage.records import Entry, Event, Filter

FIRST_STEP_EVENTS = 4
MOST_STEP_EVENTS = 250
QUICK_STEP_S = 0.05

Key = TypeVar("Key")
Listed = tuple[int, Event, str | None]
"""An event with its position and its preview."""


def _miss_of(event: Event) -> bytes:
    return event.miss_id or event.id


@dataclass(slots=True)
class EventSearch:
    """An event has the text of the entry that it paid for or was served from. If that is gone, or never was,
    another entry of its decision can still tell its prompt, though not its answer.
    """

    store: Store
    readable: Filter
    """The entries that the viewer may read."""
    phrase: Phrase | None
    effort: Effort = field(default_factory=Effort)

    async def _newest(
        self, keys: set[Key], where_of: Callable[[set[Key]], Filter], key_of: Callable[[Entry], object]
    ) -> list[int]:
        """The position of the newest entry of each key, though one key may have thousands."""
        newest: dict[object, int] = {}
        while wanted := keys - newest.keys():
            page = await self.store.cache.scan(where_of(wanted), limit=MOST_STEP_EVENTS)
            newest.update((key_of(entry), entry.position) for entry in reversed(page))
            if len(page) < MOST_STEP_EVENTS:
                break
        return list(newest.values())

    async def _own(self, events: Collection[Event]) -> dict[bytes | None, Found | None]:
        """By miss, for those that have entries. A preview needs only one input of a batch."""
        misses = {_miss_of(event) for event in events}
        where = replace(self.readable, miss_ids=misses)
        if not self.phrase:
            newest = await self._newest(
                misses, lambda ids: replace(self.readable, miss_ids=ids), attrgetter("miss_id")
            )
            where = replace(self.readable, positions=newest)
        own: dict[bytes | None, Found | None] = {}
        async for page, found in steps(self.store.cache, where, self.phrase, self.effort):
            for entry in page:
                own.setdefault(entry.miss_id, None)
            own.update((one.entry.miss_id, one) for one in found)
        return own

    async def _newest_in(self, scope: str, signatures: set[str]) -> list[int]:
        return await self._newest(
            signatures,
            lambda wanted: replace(self.readable, scope=scope, signatures=wanted),
            attrgetter("signature"),
        )

    async def _borrowed(self, events: Collection[Event]) -> dict[tuple[str, str], Found]:
        """By scope and signature."""
        positions: list[int] = []
        for scope in {event.labels.scope for event in events}:
            positions += await self._newest_in(
                scope, {e.signature for e in events if e.labels.scope == scope}
            )
        if not positions:
            return {}
        where = replace(self.readable, positions=positions)
        return {
            (one.entry.labels.scope, one.entry.signature): one
            async for _, found in steps(self.store.cache, where, self.phrase, self.effort)
            for one in found
        }

    async def _select(self, page: list[tuple[int, Event]]) -> list[Listed]:
        own = await self._own([event for _, event in page])
        borrowed = await self._borrowed([event for _, event in page if _miss_of(event) not in own])

        def text_of(event: Event) -> Found | None:
            if _miss_of(event) in own:
                return own[_miss_of(event)]
            other = borrowed.get((event.labels.scope, event.signature))
            # An imported answer has no miss in this ledger, and so its hits name none.
            imported = other and not (event.outcome or event.miss_id or other.entry.miss_id)
            return other if other and (other.in_prompt or imported) else None

        texts = ((position, event, text_of(event)) for position, event in page)
        return [
            (at, event, text.preview if text else None)
            for at, event, text in texts
            if text or not self.phrase
        ]

    async def steps(
        self, where: Filter, *, after: int | None, newest_first: bool, most: int = MAX_PAGE_SIZE
    ) -> AsyncIterator[tuple[int, list[Listed]]]:
        """A few events at a time: the last one's position, and those that were selected."""
        size = FIRST_STEP_EVENTS if self.phrase else min(most, MOST_STEP_EVENTS)
        while page := await self.store.ledger.page(where, limit=size, after=after, newest_first=newest_first):
            if self.phrase and self.effort.gives_up():
                return
            began, after = perf_counter(), page[-1][0]
            selected = await self._select(page)
            self.effort.searched += len(page)
            yield after, selected
            quick = perf_counter() - began < QUICK_STEP_S
            size = min(2 * size, MOST_STEP_EVENTS) if quick else max(size // 2, FIRST_STEP_EVENTS)

    async def pages(
        self, where: Filter, *, after: int | None = None, newest_first: bool = False
    ) -> AsyncIterator[list[Event]]:
        """All that are selected, however long that takes."""
        self.effort.patience_s = None
        async for _, listed in self.steps(where, after=after, newest_first=newest_first):
            yield [event for _, event, _ in listed]

    async def page(
        self, where: Filter, *, limit: int, after: int | None, newest_first: bool
    ) -> tuple[list[Listed], int | None]:
        """One page, and the position to go on from if there may be more."""
        listed: list[Listed] = []
        async for reached, some in self.steps(where, after=after, newest_first=newest_first, most=limit + 1):
            listed, after = listed + some, reached
            if len(listed) > limit:
                return listed[:limit], listed[limit - 1][0]
        return listed, after if self.effort.stopped_early else None
