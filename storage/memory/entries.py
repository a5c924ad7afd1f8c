"""Entries in memory, with their aliases and the links that steps have to them."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

from storage.pacing import map_paced
from storage.packing import try_unpack
from storage.records import ALL, Alias, Entry, EntryRef, Event, Filter, Removals, ScopeInfo, Usage


class MemoryAliases:
    """The aliases, by key and then by their entry's position."""

    def __init__(self, entries: dict[int, Entry]) -> None:
        self._entries = entries
        self._hidden: dict[bytes, dict[int, str]] = defaultdict(dict)
        self._keys: dict[int, set[bytes]] = defaultdict(set)
        self._progress: dict[bytes, str] = {}

    def put(self, alias: Alias, position: int) -> None:
        if position in self._entries and not self._entries[position].run_only:
            self._hidden[alias.key].setdefault(position, alias.hidden)
            self._keys[position].add(alias.key)

    def remove(self, position: int) -> None:
        """Remove every alias of the entry at this position."""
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
    """The entries, by position and by key. Their numbers come from `misses`, which the ledger fills."""

    def __init__(self, misses: dict[bytes, Event]) -> None:
        self._misses = misses
        self._by_position: dict[int, Entry] = {}
        self._by_key: dict[bytes, list[Entry]] = defaultdict(list)
        self._newest = self._order = 0
        self._removed: list[bytes] = []
        self._links: dict[bytes, dict[int, int]] = defaultdict(dict)
        """For each step's id, the position of the entry at each place in its sources."""
        self._linked: set[int] = set()
        self.aliases = MemoryAliases(self._by_position)
        self.on_delete: Callable[[Filter], None] = lambda _: None

    def _list_servable(self, key: bytes) -> list[Entry]:
        return [entry for entry in self._by_key.get(key, ()) if not entry.run_only]

    def _add(self, entry: Entry, *, run_only: bool) -> int:
        self._newest += 1
        kept = replace(entry, position=self._newest, alias=None, run_only=run_only)
        self._by_position[kept.position] = kept
        self._by_key[kept.key].append(kept)
        return kept.position

    def _remove(self, entry: Entry, *, keep_for_runs: bool = False) -> None:
        if not entry.run_only:
            self._removed.append(entry.key)
        self.aliases.remove(entry.position)
        if keep_for_runs:
            entry.run_only = True
        else:
            self._by_key[entry.key].remove(self._by_position.pop(entry.position))

    def put(self, entry: Entry) -> None:
        for other in self._list_servable(entry.key):
            if entry.replaces and other.write_order < entry.write_order:
                self._remove(other, keep_for_runs=other.position in self._linked)
        rivals = self._list_servable(entry.key)
        if not any(
            o.form == entry.form or (o.replaces and o.write_order > entry.write_order) for o in rivals
        ):
            position = self._add(entry, run_only=False)
            if entry.alias:
                self.aliases.put(entry.alias, position)

    def link(self, step_id: bytes, sources: Sequence[EntryRef], texts: Sequence[Entry] = ()) -> None:
        """Point a step to those of its sources that are kept, or whose text is given."""
        given = {entry.ref: entry for entry in texts}
        for place, ref in enumerate(sources):
            if place not in self._links[step_id] and (position := self._find_or_add(ref, given.get(ref))):
                self._links[step_id][place] = position
                self._linked.add(position)

    def _find_or_add(self, ref: EntryRef, text: Entry | None) -> int | None:
        for entry in self._by_key.get(ref.key, ()):
            is_same = entry.ref[:3] == ref[:3] and ref.miss_id in (None, entry.miss_id)
            if is_same and (text is None or text.body == entry.body):
                return entry.position
        return self._add(text, run_only=True) if text else None

    def list_sources(self, step_id: bytes) -> list[Entry]:
        """List those of a step's sources that are left."""
        positions = (position for _, position in sorted(self._links[step_id].items()))
        return list(filter(None, map(self._by_position.get, positions)))

    def read(self, entry: Entry, *, bodies: bool, params_text: bool) -> Entry:
        miss = self._misses.get(entry.miss_id or b"")
        return replace(
            entry,
            body=entry.body if bodies else b"",
            params=None,
            params_text=try_unpack(entry.params) if params_text else None,
            miss_id=miss.id if miss else None,
            usage=miss.usage if miss else Usage(),
            upstream_ms=miss.upstream_ms if miss else 0,
        )

    def announce_settlement(self, miss_id: bytes) -> None:
        self._removed += [entry.key for entry in self._by_position.values() if entry.miss_id == miss_id]

    def _select(self, where: Filter, before: int | None = None, after: int = 0) -> Iterator[Entry]:
        """Go through the entries that match, newest first."""
        newest = self._newest if before is None else min(self._newest, before - 1)
        listed, where = where.positions, replace(where, positions=None)
        positions = range(newest, after, -1) if listed is None else sorted(set(listed), reverse=True)
        entries = (self._by_position.get(position) for position in positions if after < position <= newest)
        return (entry for entry in entries if entry and where.matches_entry(entry))

    async def get(self, keys: Collection[bytes]) -> list[Entry]:
        found = [
            self.read(e, bodies=True, params_text=False)
            for key in set(keys)
            for e in self._list_servable(key)
        ]
        return sorted(found, key=lambda entry: entry.position)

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
        found = list(itertools.islice(self._select(where, before, after or 0), limit))
        return await map_paced(read, found, lambda entry: 4 * len(entry.params or b"") * params_text)

    async def count(self, where: Filter) -> int:
        return sum(1 for _ in self._select(where))

    async def next_order(self, keys: Collection[bytes], at_least: int) -> int:
        held = [entry.write_order + 1 for key in keys for entry in self._list_servable(key)]
        self._order = max([self._order + 1, at_least, *held])
        return self._order

    async def delete(self, where: Filter) -> int:
        chosen = {entry.position: entry for entry in self._select(replace(where, run_texts=True))}
        keys = [entry.key for entry in chosen.values() if not entry.run_only]
        chosen |= {entry.position: entry for key in keys for entry in self._by_key[key] if entry.run_only}
        for entry in chosen.values():
            self._remove(entry)
        self.on_delete(where)
        return len(keys)

    async def narrow(self, where: Filter, phrase: str) -> Filter:
        return where

    async def index(self, text_of: Callable[[Entry], str]) -> bool:
        return False

    async def outdate(self, where: Filter, generation_id: str) -> int:
        paid = {miss.id for miss in self._misses.values() if miss.generation_id == generation_id}
        entries = [entry for entry in self._select(where) if entry.miss_id in paid]
        for entry in entries:
            entry.outdated = True
            self._removed.append(entry.key)
        return len(entries)

    async def removals(self, cursor: int | None) -> Removals:
        return Removals(len(self._removed), [] if cursor is None else self._removed[cursor:])

    async def scopes(self) -> list[ScopeInfo]:
        times = defaultdict(list)
        for entry in self._select(ALL):
            times[entry.labels.scope].append(entry.created_ms)
        return sorted(ScopeInfo(scope, len(created), max(created)) for scope, created in times.items())
