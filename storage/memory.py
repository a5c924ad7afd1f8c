"""A store that lasts as long as the process. Also the plain statement of what the SQL must compute."""

import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

from storage.interfaces import RecordRefusedError
from storage.months import month_of
from storage.pacing import paced
from storage.packing import pack, unpack_if_whole
from storage.records import (
    BAD_OUTCOMES,
    BUCKET_MS,
    MAX_COST_NANO_USD,
    MAX_TOKENS,
    AccessToken,
    Budget,
    Compacted,
    Entry,
    Event,
    Filter,
    Grouping,
    GroupKey,
    Outcome,
    Removals,
    ScopeInfo,
    Spent,
    Totals,
    Usage,
    team_of,
)


def _packed(entry: Entry) -> Entry:
    text = entry.params_text
    return entry if text is None else replace(entry, params=pack(text), params_text=None)


def _with_text(entry: Entry, *, params: bool) -> Entry:
    return replace(entry, params=entry.params if params else None, params_text=unpack_if_whole(entry.params))


class MemoryCache:
    def __init__(self, misses: dict[bytes, Event]) -> None:
        self._misses = misses
        self._forms: dict[bytes, dict[str, Entry]] = {}
        self._by_position: dict[int, Entry] = {}
        self._positions = itertools.count(1)
        self._removed: list[bytes] = []
        self._keys_by_miss: dict[bytes | None, list[bytes]] = defaultdict(list)
        self._order = 0

    def put(self, entry: Entry) -> None:
        key = entry.key
        for other in list(self._forms.get(key, {}).values()):
            if entry.replaces and other.asked_us < entry.asked_us:
                self._remove(other)
        forms = self._forms.setdefault(key, {})
        if entry.form not in forms and not any(
            o.replaces and o.asked_us > entry.asked_us for o in forms.values()
        ):
            entry = replace(entry, position=next(self._positions))
            forms[entry.form] = self._by_position[entry.position] = entry
            if (miss := self._misses.get(entry.miss_id or b"")) and not all(miss.usage[2:]):
                self._keys_by_miss[miss.id].append(key)

    def settled(self, miss_id: bytes) -> None:
        self._removed += self._keys_by_miss.pop(miss_id, [])

    def _remove(self, entry: Entry) -> None:
        key = entry.key
        del self._by_position[entry.position], self._forms[key][entry.form]
        if not self._forms[key]:
            del self._forms[key]
        self._removed.append(key)

    def _read(self, entry: Entry, *, bodies: bool, params: bool) -> Entry:
        miss = self._misses.get(entry.miss_id or b"")
        return replace(
            entry,
            body=entry.body if bodies else b"",
            params=entry.params if params else None,
            miss_id=miss.id if miss else None,
            usage=miss.usage if miss else Usage(),
            upstream_ms=miss.upstream_ms if miss else 0,
        )

    async def get(self, keys: Collection[bytes]) -> list[Entry]:
        found = [entry for key in set(keys) for entry in self._forms.get(key, {}).values()]
        return [self._read(e, bodies=True, params=False) for e in sorted(found, key=lambda e: e.position)]

    async def scan(
        self,
        where: Filter,
        *,
        limit: int,
        before: int | None = None,
        bodies: bool = False,
        params: bool = False,
        params_text: bool = False,
    ) -> list[Entry]:
        found = [
            self._read(entry, bodies=bodies, params=params or params_text)
            for entry in itertools.islice(self._matching(where, before), limit)
        ]
        if params_text:
            return await paced(partial(_with_text, params=params), found, lambda e: 4 * len(e.params or b""))
        return found

    def _matching(self, where: Filter, before: int | None = None) -> Iterator[Entry]:
        """Newest first."""
        newest = next(reversed(self._by_position), 0)
        newest = newest if before is None else min(newest, before - 1)
        positions = range(newest, 0, -1) if where.positions is None else sorted(set(where.positions))[::-1]
        where = replace(where, positions=None)
        entries = (self._by_position.get(position) for position in positions if position <= newest)
        return (entry for entry in entries if entry and where.matches_entry(entry))

    async def count(self, where: Filter) -> int:
        return sum(1 for _ in self._matching(where))

    async def next_order(self, keys: Collection[bytes], at_least: int) -> int:
        held = [entry.asked_us + 1 for key in keys for entry in self._forms.get(key, {}).values()]
        self._order = max([self._order + 1, at_least, *held])
        return self._order

    async def delete(self, where: Filter) -> int:
        doomed = list(self._matching(where))
        for entry in doomed:
            self._remove(entry)
        return len(doomed)

    async def removals(self, cursor: int | None) -> Removals:
        return Removals(len(self._removed), [] if cursor is None else self._removed[cursor:])

    async def scopes(self) -> list[ScopeInfo]:
        times = defaultdict(list)
        for entry in self._by_position.values():
            times[entry.labels.scope].append(entry.created_ms)
        return sorted(ScopeInfo(scope, len(created), max(created)) for scope, created in times.items())


class MemoryLedger:
    def __init__(self, misses: dict[bytes, Event], cache: MemoryCache) -> None:
        self._misses = misses
        self._cache = cache
        self._events: list[Event] = []
        self._settlements: dict[bytes, Event] = {}

    async def append(self, events: Sequence[Event], entries: Sequence[Entry] = ()) -> None:
        for tokens, cost, _, _ in (event.usage for event in events):
            if not (0 <= tokens <= MAX_TOKENS and 0 <= cost <= MAX_COST_NANO_USD):
                raise RecordRefusedError("tokens or cost out of range")
        packed = await paced(_packed, entries, lambda entry: len(entry.params_text or b""))
        for event in events:
            if event.outcome is Outcome.SETTLED:
                self._settle(event)
            elif event.id not in self._misses:
                self._events.append(event)
                if event.outcome is not None:
                    self._misses[event.id] = event
        for entry in packed:
            self._cache.put(entry)

    def _settle(self, settlement: Event) -> None:
        miss = self._misses.get(settlement.miss_id or b"")
        if miss and miss.id not in self._settlements:
            self._events.append(settlement)
            self._settlements[miss.id] = settlement
            self._misses[miss.id] = miss._replace(usage=miss.usage.settled(settlement.usage))
            self._cache.settled(miss.id)

    def _matching(
        self, where: Filter, after: int | None = None, newest_first: bool = False
    ) -> Iterator[tuple[int, Event]]:
        end = len(self._events) + 1
        if newest_first:
            positions = range(end - 1 if after is None else min(after, end) - 1, 0, -1)
        else:
            positions = range((after or 0) + 1, end)
        numbered = ((position, self._events[position - 1]) for position in positions)
        return ((position, event) for position, event in numbered if where.matches_event(event))

    async def page(
        self, where: Filter, *, limit: int, after: int | None = None, newest_first: bool = False
    ) -> list[tuple[int, Event]]:
        return list(itertools.islice(self._matching(where, after, newest_first), limit))

    def _is_unsettled(self, event: Event) -> bool:
        return event.id in self._misses and not event.usage.cost_known and event.id not in self._settlements

    async def unsettled(
        self, where: Filter, *, limit: int, after: int | None = None
    ) -> list[tuple[int, Event]]:
        found = (pair for pair in self._matching(where, after) if self._is_unsettled(pair[1]))
        return list(itertools.islice(found, limit))

    async def miss_of_job(self, scope: str, path: str) -> Event | None:
        started = (e for e in self._events if e.details.job == path and e.labels.scope == scope)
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
            if where.matches_event(event):
                totals[self._group_of(event, by)] += Totals.of(event)

        await paced(add, self._events.copy())
        return dict(totals)

    async def judged(self, where: Filter) -> dict[Outcome, Totals]:
        totals: dict[Outcome, Totals] = defaultdict(Totals)
        for event in self._events:
            if (judged := event.details.judged) and judged in BAD_OUTCOMES and where.matches_event(event):
                totals[judged] += Totals.of(event)
        return dict(totals)

    async def spent(self, scope: str, caller: str, since_ms: int | None = None) -> Spent:
        own = [
            miss.usage
            for miss in self._misses.values()
            if miss.labels.caller == caller
            and miss.labels.scope == scope
            and miss.timestamp_ms >= (since_ms or 0)
        ]
        return Spent(sum(usage.cost_nano_usd for usage in own), sum(not usage.cost_known for usage in own))

    async def misses(self, ids: Collection[bytes]) -> dict[bytes, Event]:
        return {id_: self._misses[id_] for id_ in ids if id_ in self._misses}

    async def settlements(self, miss_ids: Collection[bytes]) -> dict[bytes, Event]:
        return {id_: self._settlements[id_] for id_ in miss_ids if id_ in self._settlements}

    async def hit_counts(self, miss_ids: Collection[bytes]) -> dict[bytes, int]:
        counts = Counter(event.miss_id for event in self._events if event.outcome is None)
        return {miss_id: counts[miss_id] for miss_id in miss_ids if counts[miss_id]}


class MemoryTokens:
    def __init__(self) -> None:
        self._tokens: dict[bytes, AccessToken] = {}

    def _in_force(self, name: str) -> AccessToken | None:
        return next((t for t in self._tokens.values() if t.name == name and t.revoked_ms is None), None)

    async def add(self, token: AccessToken) -> bool:
        if token.digest in self._tokens or (token.revoked_ms is None and self._in_force(token.name)):
            return False
        self._tokens[token.digest] = token
        return True

    async def find(self, digest: bytes) -> AccessToken | None:
        return self._tokens.get(digest)

    async def all(self) -> list[AccessToken]:
        return sorted(self._tokens.values(), key=lambda token: (token.created_ms, token.name))

    async def revoke(self, name: str, now_ms: int) -> bool:
        if token := self._in_force(name):
            self._tokens[token.digest] = token._replace(revoked_ms=now_ms)
        return token is not None

    async def set_budget(self, name: str, budget: Budget | None) -> bool:
        if token := self._in_force(name):
            self._tokens[token.digest] = token._replace(budget=budget)
        return token is not None


class MemoryClaims:
    def __init__(self) -> None:
        self._leases: dict[bytes, tuple[bytes, float]] = {}

    async def take(self, slots: Collection[bytes], owner: bytes, lease_ms: int) -> set[bytes]:
        now = time.monotonic()
        held = {slot for slot, (holder, until) in self._leases.items() if holder != owner and until > now}
        won = set(slots) - held
        self._leases.update(dict.fromkeys(won, (owner, now + lease_ms / 1000)))
        return won

    async def count(self, prefix: bytes, but_owner: bytes) -> int:
        now = time.monotonic()
        return sum(
            slot.startswith(prefix) and holder != but_owner and until > now
            for slot, (holder, until) in self._leases.items()
        )

    def unrenewed_s(self, slot: bytes) -> float:
        return 0  # No other process has this store.

    async def release(self, slots: Collection[bytes], owner: bytes) -> None:
        for slot in slots:
            if slot in self._leases and self._leases[slot][0] == owner:
                del self._leases[slot]


class MemoryStore:
    def __init__(self) -> None:
        misses: dict[bytes, Event] = {}
        self.cache = MemoryCache(misses)
        self.ledger = MemoryLedger(misses, self.cache)
        self.tokens = MemoryTokens()
        self.claims = MemoryClaims()

    def busy(self) -> bool:
        return False

    async def compact(self, on_progress: Callable[[int], None] = lambda _: None) -> Compacted:
        return Compacted()

    async def tidy(self) -> bool:
        return False

    async def audit(self) -> list[str]:
        """Nothing here is derived, and nothing outside the process can reach it."""
        return []

    async def close(self) -> None:
        """Nothing is held open."""
