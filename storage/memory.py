"""A store that lasts as long as the process. Also the plain statement of what the SQL must compute."""

import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from storage.interfaces import RecordRefusedError
from storage.records import (
    BUCKET_MS,
    MAX_COST_NANO_USD,
    MAX_TOKENS,
    AccessToken,
    Entry,
    Event,
    Filter,
    Grouping,
    GroupKey,
    Removals,
    ScopeInfo,
    Totals,
    Usage,
)


def _group_of(event: Event, by: Grouping | None) -> GroupKey:
    if by is None:
        return None
    if by in BUCKET_MS:
        return event.timestamp_ms - event.timestamp_ms % BUCKET_MS[by]
    key: str | None = event.outcome if by is Grouping.OUTCOME else getattr(event.labels, by)
    return key


class MemoryCache:
    def __init__(self, misses: dict[bytes, Event]) -> None:
        self._misses = misses
        self._forms: dict[bytes, dict[str, Entry]] = {}
        self._by_position: dict[int, Entry] = {}
        self._positions = itertools.count(1)
        self._removed: list[bytes] = []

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
    ) -> list[Entry]:
        found = (
            self._read(entry, bodies=bodies, params=params)
            for entry in reversed(self._by_position.values())
            if (before is None or entry.position < before)
            and where.matches(entry.labels, entry.signature, entry.created_ms)
        )
        return list(itertools.islice(found, limit))

    async def delete(self, where: Filter) -> int:
        doomed = await self.scan(where, limit=len(self._by_position))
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

    async def append(self, events: Sequence[Event], entries: Sequence[Entry] = ()) -> None:
        for tokens, cost, _, _ in (event.usage for event in events):
            if not (0 <= tokens <= MAX_TOKENS and 0 <= cost <= MAX_COST_NANO_USD):
                raise RecordRefusedError("tokens or cost out of range")
        for event in events:
            if event.id not in self._misses:
                self._events.append(event)
                if event.outcome is not None:
                    self._misses[event.id] = event
        for entry in entries:
            self._cache.put(entry)

    async def page(
        self, where: Filter, *, limit: int, after: int | None = None, newest_first: bool = False
    ) -> list[tuple[int, Event]]:
        end = len(self._events) + 1
        if newest_first:
            positions = range(end - 1 if after is None else min(after, end) - 1, 0, -1)
        else:
            positions = range((after or 0) + 1, end)
        numbered = ((position, self._events[position - 1]) for position in positions)
        found = ((n, e) for n, e in numbered if where.matches(e.labels, e.signature, e.timestamp_ms))
        return list(itertools.islice(found, limit))

    async def totals(self, where: Filter, by: Grouping | None = None) -> dict[GroupKey, Totals]:
        totals: dict[GroupKey, Totals] = defaultdict(Totals)
        for event in self._events:
            if where.matches(event.labels, event.signature, event.timestamp_ms):
                totals[_group_of(event, by)] += Totals.of(event)
        return dict(totals)

    async def misses(self, ids: Collection[bytes]) -> dict[bytes, Event]:
        return {id_: self._misses[id_] for id_ in ids if id_ in self._misses}

    async def hit_counts(self, miss_ids: Collection[bytes]) -> dict[bytes, int]:
        counts = Counter(event.miss_id for event in self._events)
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


class MemoryClaims:
    def __init__(self) -> None:
        self._leases: dict[bytes, tuple[bytes, float]] = {}

    async def take(self, slots: Collection[bytes], owner: bytes, lease_ms: int) -> set[bytes]:
        now = time.monotonic()
        held = {slot for slot, (holder, until) in self._leases.items() if holder != owner and until > now}
        won = set(slots) - held
        self._leases.update(dict.fromkeys(won, (owner, now + lease_ms / 1000)))
        return won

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

    async def tidy(self) -> bool:
        return False

    async def audit(self) -> list[str]:
        """Nothing here is derived, and nothing outside the process can reach it."""
        return []

    async def close(self) -> None:
        """Nothing is held open."""
