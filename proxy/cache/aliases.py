"""Gives kept entries their aliases under rules that they were not stored under, so that rules reach back.

Nothing is done at the start. When a request that rules touch finds no answer, the entries that could equal it
(those of its scope, session, intent and model) are read newest first, a page at a time, until one serves it
or none is left. The aliases found and the positions covered are stored, so each entry is read once for each
set of rules. After that, a miss costs one small query for entries that have come since.
"""

import asyncio
import contextlib
import hashlib
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial

from proxy.cache.health import Health
from proxy.decision.aliases import alias_of, original_alias
from proxy.decision.decision import Decision
from proxy.decision.follow_ups import follow_up_alias
from proxy.limits import KIB, MIB
from proxy.util.lru import Lru
from proxy.util.offload import offload_if_large
from proxy.util.rules import Rules
from storage.interfaces import Store, StoreError
from storage.records import Alias, Entry, Filter

PAGE_ENTRIES = (16, 512)
"""A page starts small, and grows while its entries prove small."""
PAGE_BYTES = 4 * MIB
SAVE_PAUSE_S = 0.2
MOST_SCANS = 4096
MOST_EXPECTED = 10_000


class Scan:
    """How far the entries of one filter have been given their aliases under one set of rules."""

    def __init__(self, key: bytes, where: Filter, alias_of: Callable[[Entry], Alias | None]) -> None:
        self.key = key
        self.where = where
        self.alias_of = alias_of
        self.lock = asyncio.Lock()
        self.done: list[list[int]] | None = None
        """The covered ranges of positions, newest first, each as its lowest and highest. None until read."""
        self.checked_at = 0.0
        """When it last looked for new entries, by `time.monotonic`."""
        self.page_size = PAGE_ENTRIES[0]
        self.expected: dict[bytes, bytes | None] = {}
        """By key, the aliases that this process is about to store with their entries. Those are not read."""

    def reaches(self, position: int, since: float) -> bool:
        """Tell whether all from this position on is covered, of what was stored by the time `since`."""
        return self.checked_at >= since and bool(self.done and self.done[0][0] <= position)

    def cover(self, low: int, high: int) -> None:
        merged: list[list[int]] = []
        for start, end in sorted([*(self.done or ()), [low, high]]):
            if merged and start <= merged[-1][1] + 1:
                merged[-1][1] = max(merged[-1][1], end)
            else:
                merged.append([start, end])
        self.done = merged[::-1]


@lru_cache(maxsize=64)
def _digest(rules: Rules) -> str:
    return hashlib.sha256(json.dumps(rules.json()).encode()).hexdigest()


def _scan_key(group: tuple[str | None, ...]) -> bytes:
    return hashlib.sha256(json.dumps(group).encode()).digest()


def _aliases_of(entries: Sequence[Entry], scan: Scan) -> list[Alias]:
    aliases = []
    for entry in entries:
        with contextlib.suppress(ValueError, RecursionError):  # A damaged request must not stop the rest.
            if alias := scan.alias_of(entry):
                aliases.append(alias)
    return aliases


class AliasScanner:
    """Runs the scans, and stores what they find in the background, so that no request waits for a write."""

    def __init__(
        self,
        store: Store,
        health: Health,
        on_found: Callable[[Alias], None],
        on_saved: Callable[[Alias], None],
    ) -> None:
        self._store = store
        self._health = health
        self._on_found = on_found
        self._on_saved = on_saved
        self._scans: Lru[tuple[object, ...], Scan] = Lru(MOST_SCANS)
        self._unsaved: dict[Scan, list[Alias]] = {}
        self._wake = asyncio.Event()
        self._saving = asyncio.Lock()

    def scan_for(self, decision: Decision) -> Scan:
        """Find the scan for a request. If no rule touches it, only old entries can need an alias."""
        labels, rules = decision.labels, decision.recipe.rules if decision.alias else Rules()
        group = (labels.scope, labels.intent, labels.model, labels.session, labels.route, _digest(rules))
        if (scan := self._scans.get(group)) is None:
            where = Filter(*group[:4], route=labels.route, keyed_by_rules=not rules)
            self._scans.put(group, scan := Scan(_scan_key(group), where, partial(alias_of, rules=rules)), 1)
        return scan

    def follow_up_scan_for(self, decision: Decision) -> Scan:
        """Find the scan that lists a scope's follow-ups, which may have any model, intent or session."""
        labels, rules = decision.labels, decision.recipe.rules
        if (scan := self._scans.get(group := (labels.scope, labels.route, _digest(rules)))) is None:
            key, where = _scan_key(group), Filter(labels.scope, route=labels.route)
            self._scans.put(group, scan := Scan(key, where, partial(follow_up_alias, key, rules)), 1)
        return scan

    def expect(self, scan: Scan, decision: Decision) -> None:
        """Note that a miss will store its own alias, so that the scan need not read its entry."""
        if len(scan.expected) >= MOST_EXPECTED:
            scan.expected.clear()
        scan.expected[decision.key] = decision.alias

    async def advance(self, scan: Scan, since: float) -> bool:
        """Cover one more page. Return False if all that was stored by the time `since` is covered.

        Also return False while the store cannot be read: paying twice beats not answering.
        """
        async with scan.lock:
            try:
                return await self._advance(scan, since)
            except StoreError:
                return False

    async def _advance(self, scan: Scan, since: float) -> bool:
        if scan.done is None:
            async with self._health.reading():
                scan.done = json.loads(await self._store.aliases.progress(scan.key) or "[]")
        began, done, size = time.monotonic(), scan.done or [], scan.page_size
        if scan.checked_at < since:
            before, below = None, done
        elif done and done[0][0] > 1:
            before, below = done[0][0], done[1:]
        else:
            return False
        after = below[0][1] if below else 0
        async with self._health.reading():
            page = await self._store.entries.scan(scan.where, limit=size, before=before, after=after)
        aliases = await self._read_aliases(scan, page)
        if before is None:
            scan.checked_at = began
        if page or before:
            scan.cover(page[-1].position if len(page) == size else after + 1, before or page[0].position)
            for alias in aliases:
                self._on_found(alias)
            self._unsaved.setdefault(scan, []).extend(aliases)
            self._wake.set()
        return True

    async def _read_aliases(self, scan: Scan, page: Sequence[Entry]) -> list[Alias]:
        def is_expected(entry: Entry) -> bool:
            key = scan.expected.pop(entry.key, None)
            return bool(key and (alias := original_alias(entry)) and alias.key == key)

        if not (positions := [entry.position for entry in page if not is_expected(entry)]):
            return []
        where = replace(scan.where, positions=positions)
        async with self._health.reading():
            entries = await self._store.entries.scan(where, limit=len(positions), params_text=True)
        size = sum(entry.size + KIB for entry in entries)
        fitting = PAGE_BYTES * len(entries) // max(size, 1)
        scan.page_size = max(1, min(2 * scan.page_size, fitting, PAGE_ENTRIES[1]))
        return await offload_if_large(size, _aliases_of, entries, scan)

    async def run(self) -> None:
        await self._wake.wait()
        self._wake.clear()
        await self.save()
        await asyncio.sleep(SAVE_PAUSE_S)

    async def save(self) -> None:
        """Store what the scans have found. What cannot be stored now stays in memory, and is served."""
        async with self._saving:
            for scan in list(self._unsaved):
                aliases, done = list(self._unsaved[scan]), scan.done
                try:
                    await self._store.aliases.add(aliases, scan.key, json.dumps(done))
                except StoreError:
                    return
                del self._unsaved[scan][: len(aliases)]
                if scan.done is done:
                    del self._unsaved[scan]
                for alias in aliases:
                    self._on_saved(alias)
