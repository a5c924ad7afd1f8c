"""Entries in memory."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

from storage.pacing import paced
from storage.packing import unpack_if_whole
from storage.records import (
    Entry,
    Event,
    Filter,
    Removals,
    ScopeInfo,
    Usage,
)


def _with_text(entry: Entry, *, params: bool) -> Entry:
    return replace(entry, params=entry.params if params else None, params_text=unpack_if_whole(entry.params))


class MemoryCache:
    """The entries, by key and by position. Their numbers come from `misses`, which the ledger fills."""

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
            if (miss := self._misses.get(entry.miss_id or b"")) and not all(miss.usage[2:4]):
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

    async def deletes(self, cursor: int) -> list[tuple[int, Filter]]:
        return []

    async def scopes(self) -> list[ScopeInfo]:
        times = defaultdict(list)
        for entry in self._by_position.values():
            times[entry.labels.scope].append(entry.created_ms)
        return sorted(ScopeInfo(scope, len(created), max(created)) for scope, created in times.items())
