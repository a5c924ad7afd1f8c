"""Entries in memory."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

from storage.pacing import paced
from storage.packing import unpack_if_whole
from storage.records import (
    Alias,
    Entry,
    EntryRef,
    Event,
    Filter,
    Removals,
    ScopeInfo,
    Usage,
)


class MemoryAliases:
    """The aliases, by key and then by their entry's position."""

    def __init__(self, entries: dict[int, Entry]) -> None:
        self._entries = entries
        self._hidden: dict[bytes, dict[int, str]] = {}
        self._keys: dict[int, set[bytes]] = {}
        self._progress: dict[bytes, str] = {}

    def put(self, alias: Alias, position: int) -> None:
        if position in self._entries and not self._entries[position].run_only:
            self._hidden.setdefault(alias.key, {}).setdefault(position, alias.hidden)
            self._keys.setdefault(position, set()).add(alias.key)

    def remove(self, position: int) -> None:
        for key in self._keys.pop(position, ()):
            del self._hidden[key][position]

    async def find(self, keys: Collection[bytes]) -> list[Alias]:
        found = [
            Alias(key, self._entries[position].key, self._entries[position].sample, hidden, position)
            for key in set(keys)
            for position, hidden in self._hidden.get(key, {}).items()
        ]
        return sorted(found, key=lambda alias: (alias.position, alias.key))

    async def add(self, aliases: Sequence[Alias], scan_key: bytes, progress: str) -> None:
        for alias in aliases:
            self.put(alias, alias.position)
        self._progress[scan_key] = progress

    async def progress(self, scan_key: bytes) -> str | None:
        return self._progress.get(scan_key)


class MemoryEntryStore:
    """The entries, by key and by position. Their numbers come from `misses`, which the ledger fills."""

    def __init__(self, misses: dict[bytes, Event]) -> None:
        self._misses = misses
        self._forms: dict[bytes, dict[str, Entry]] = {}
        self._by_position: dict[int, Entry] = {}
        self._positions = itertools.count(1)
        self._newest = 0
        self._removed: list[bytes] = []
        self._keys_by_miss: dict[bytes | None, list[bytes]] = defaultdict(list)
        self._order = 0
        self.aliases = MemoryAliases(self._by_position)
        self._links: dict[bytes, dict[int, int]] = defaultdict(dict)
        """For each step's id, the position of the entry at each place in its sources."""
        self._linked: set[int] = set()
        self._run_only: dict[bytes, list[int]] = {}
        self.on_delete: Callable[[Filter], None] = lambda _: None

    def put(self, entry: Entry) -> None:
        key = entry.key
        for other in list(self._forms.get(key, {}).values()):
            if entry.replaces and other.asked_us < entry.asked_us:
                self._remove(other)
                if other.position in self._linked:
                    self._hold(other)
        forms = self._forms.setdefault(key, {})
        if entry.form not in forms and not any(
            o.replaces and o.asked_us > entry.asked_us for o in forms.values()
        ):
            self._newest = next(self._positions)
            alias, entry = entry.alias, replace(entry, position=self._newest, alias=None, run_only=False)
            forms[entry.form] = self._by_position[entry.position] = entry
            if alias:
                self.aliases.put(alias, entry.position)
            if (miss := self._misses.get(entry.miss_id or b"")) and not all(miss.usage[2:4]):
                self._keys_by_miss[miss.id].append(key)

    def _hold(self, entry: Entry) -> int:
        """Keep an entry for runs alone, and return its position."""
        self._by_position[entry.position] = replace(entry, alias=None, run_only=True)
        self._run_only.setdefault(entry.key, []).append(entry.position)
        return entry.position

    def link(self, step_id: bytes, sources: Sequence[EntryRef], texts: Sequence[Entry] = ()) -> None:
        """Point a step to those of its sources that are kept, or whose text is given."""
        given = {entry.ref: entry for entry in texts}
        for place, ref in enumerate(sources):
            if place not in self._links[step_id] and (position := self._find(ref, given.get(ref))):
                self._links[step_id][place] = position
                self._linked.add(position)

    def _find(self, ref: EntryRef, text: Entry | None) -> int | None:
        held = (self._by_position.get(position) for position in self._run_only.get(ref.key, ()))
        for entry in filter(None, itertools.chain(self._forms.get(ref.key, {}).values(), held)):
            is_same = entry.ref[:3] == ref[:3] and ref.miss_id in (None, entry.miss_id)
            if is_same and (text is None or text.body == entry.body):
                return entry.position
        if text is None:
            return None
        self._newest = next(self._positions)
        return self._hold(replace(text, position=self._newest))

    def sources(self, step_id: bytes) -> list[Entry]:
        """List those of a step's sources that are left."""
        return [
            self._by_position[at] for _, at in sorted(self._links[step_id].items()) if at in self._by_position
        ]

    def read(self, entry: Entry, *, bodies: bool, params_text: bool) -> Entry:
        miss = self._misses.get(entry.miss_id or b"")
        return replace(
            entry,
            body=entry.body if bodies else b"",
            params=None,
            params_text=unpack_if_whole(entry.params) if params_text else None,
            miss_id=miss.id if miss else None,
            usage=miss.usage if miss else Usage(),
            upstream_ms=miss.upstream_ms if miss else 0,
        )

    def settled(self, miss_id: bytes) -> None:
        self._removed += self._keys_by_miss.pop(miss_id, [])

    def _remove(self, entry: Entry) -> None:
        key = entry.key
        del self._by_position[entry.position], self._forms[key][entry.form]
        if not self._forms[key]:
            del self._forms[key]
        self._removed.append(key)
        self.aliases.remove(entry.position)

    async def get(self, keys: Collection[bytes]) -> list[Entry]:
        found = [entry for key in set(keys) for entry in self._forms.get(key, {}).values()]
        return [self.read(e, bodies=True, params_text=False) for e in sorted(found, key=lambda e: e.position)]

    async def scan(
        self,
        where: Filter,
        *,
        limit: int,
        before: int | None = None,
        after: int | None = None,
        bodies: bool = False,
        params_text: bool = False,
    ) -> list[Entry]:
        read = partial(self.read, bodies=bodies, params_text=params_text)
        found = list(itertools.islice(self._matching(where, before, after or 0), limit))
        return await paced(read, found, lambda entry: 4 * len(entry.params or b"") * params_text)

    def _matching(self, where: Filter, before: int | None = None, after: int = 0) -> Iterator[Entry]:
        """Go through the entries that match, newest first."""
        newest = self._newest if before is None else min(self._newest, before - 1)
        positions = (
            range(newest, after, -1) if where.positions is None else sorted(set(where.positions))[::-1]
        )
        where = replace(where, positions=None)
        entries = (self._by_position.get(position) for position in positions if after < position <= newest)
        return (entry for entry in entries if entry and where.matches_entry(entry))

    async def count(self, where: Filter) -> int:
        return sum(1 for _ in self._matching(where))

    async def next_order(self, keys: Collection[bytes], at_least: int) -> int:
        held = [entry.asked_us + 1 for key in keys for entry in self._forms.get(key, {}).values()]
        self._order = max([self._order + 1, at_least, *held])
        return self._order

    async def delete(self, where: Filter) -> int:
        doomed = list(self._matching(replace(where, run_texts=True)))
        for entry in doomed:
            if entry.run_only:
                self._by_position.pop(entry.position, None)
                continue
            self._remove(entry)
            for position in self._run_only.pop(entry.key, ()):
                self._by_position.pop(position, None)
        self.on_delete(where)
        return sum(not entry.run_only for entry in doomed)

    async def narrow(self, where: Filter, phrase: str) -> Filter:
        return where

    async def index(self, text_of: Callable[[Entry], str]) -> bool:
        return False

    async def outdate(self, where: Filter, generation_id: str) -> int:
        paid = {miss.id for miss in self._misses.values() if miss.generation_id == generation_id}
        entries = [entry for entry in self._matching(where) if entry.miss_id in paid]
        for entry in entries:
            entry.outdated = True
            self._removed.append(entry.key)
        return len(entries)

    async def removals(self, cursor: int | None) -> Removals:
        return Removals(len(self._removed), [] if cursor is None else self._removed[cursor:])

    async def scopes(self) -> list[ScopeInfo]:
        times = defaultdict(list)
        for entry in self._matching(Filter()):
            times[entry.labels.scope].append(entry.created_ms)
        return sorted(ScopeInfo(scope, len(created), max(created)) for scope, created in times.items())
