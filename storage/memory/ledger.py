"""The ledger in memory."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

from storage.months import month_of
from storage.pacing import map_paced
from storage.records import BUCKET_MS, Event, Filter, Grouping, GroupKey, Spent, Totals, team_of


class MemoryLedger:
    """The events in a list. Every total is computed from all of them."""

    def __init__(self, events: list[Event], misses: dict[bytes, Event]) -> None:
        self._events = events
        self._misses = misses
        self._settlements: dict[bytes, Event] = {}

    def add(self, event: Event) -> None:
        if event.id not in self._misses:
            self._events.append(event)
            if event.outcome is not None:
                self._misses[event.id] = event

    def settle(self, settlement: Event) -> Event | None:
        """Add a settlement if it is the first of a miss that is held, and then return that miss."""
        miss = self._misses.get(settlement.miss_id or b"")
        if miss is None or miss.id in self._settlements:
            return None
        self._events.append(settlement)
        self._settlements[miss.id] = settlement
        self._misses[miss.id] = replace(miss, usage=miss.usage.settled(settlement.usage))
        return miss

    def _matches(self, where: Filter, event: Event) -> bool:
        settled = self._misses[event.miss_id] if event.outcome and event.miss_id else None
        return where.matches_event(event, settled)

    def _select(
        self, where: Filter, after: int | None = None, newest_first: bool = False
    ) -> Iterator[tuple[int, Event]]:
        end = len(self._events) + 1
        if newest_first:
            positions = range(end - 1 if after is None else min(after, end) - 1, 0, -1)
        else:
            positions = range((after or 0) + 1, end)
        numbered = ((position, self._events[position - 1]) for position in positions)
        return ((position, event) for position, event in numbered if self._matches(where, event))

    async def page(
        self, where: Filter, *, limit: int, after: int | None = None, newest_first: bool = False
    ) -> list[tuple[int, Event]]:
        return list(itertools.islice(self._select(where, after, newest_first), limit))

    def _is_unsettled(self, event: Event) -> bool:
        return event.id in self._misses and not event.usage.cost_known and event.id not in self._settlements

    async def unsettled(
        self, where: Filter, *, limit: int, after: int | None = None
    ) -> list[tuple[int, Event]]:
        found = (pair for pair in self._select(where, after) if self._is_unsettled(pair[1]))
        return list(itertools.islice(found, limit))

    async def miss_of_job(self, scope: str, path: str) -> Event | None:
        started = (e for e in self._events if e.job == path and e.labels.scope == scope)
        return next(filter(self._is_unsettled, started), None)

    def _group_of(self, event: Event, by: Grouping | None) -> GroupKey:
        match by:
            case None:
                return None
            case Grouping.DAY | Grouping.HOUR:
                return event.timestamp_ms - event.timestamp_ms % BUCKET_MS[by]
            case Grouping.MONTH:
                return month_of(event.timestamp_ms)
            case Grouping.TEAM:
                return team_of(event.labels.scope)
            case Grouping.OUTCOME:
                return event.outcome and self._misses[event.miss_id or event.id].outcome
        label: str | None = getattr(event.labels, by)
        return label

    async def totals(self, where: Filter, by: Grouping | None = None) -> dict[GroupKey, Totals]:
        totals: dict[GroupKey, Totals] = defaultdict(Totals)

        def add(event: Event) -> None:
            if self._matches(where, event):
                totals[self._group_of(event, by)] += Totals.of(event)

        await map_paced(add, self._events.copy())
        return dict(totals)

    async def spent(self, where: Filter) -> Spent:
        return Spent.of(Totals.sum((await self.totals(where)).values()))

    async def misses(self, ids: Collection[bytes]) -> dict[bytes, Event]:
        return {id_: self._misses[id_] for id_ in ids if id_ in self._misses}

    async def settlements(self, miss_ids: Collection[bytes]) -> dict[bytes, Event]:
        return {id_: self._settlements[id_] for id_ in miss_ids if id_ in self._settlements}

    async def hit_counts(self, miss_ids: Collection[bytes]) -> dict[bytes, int]:
        counts = Counter(event.miss_id for event in self._events if event.outcome is None)
        return {miss_id: counts[miss_id] for miss_id in miss_ids if counts[miss_id]}
