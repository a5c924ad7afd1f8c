"""Entries as this process sees them: the hot ones, those in the store, and those on their way there."""

import asyncio
import contextlib
from collections.abc import Hashable

from proxy import limits
from proxy.cache.health import READ, Health
from proxy.cache.reader import BatchReader
from proxy.cache.response import CachedResponse, choose, young_enough
from proxy.cache.results import Absent
from proxy.decision.decision import Decision
from proxy.decision.policy import Plan, Reason
from proxy.util.lru import Lru
from storage import interfaces
from storage.interfaces import StoreError
from storage.records import Entry

POLL_PATIENCE_S = (0.3, 0.3, 5.0)
"""Short at first, to get past a connection that died in silence. Then long, for a store that is slow."""
MOST_VARIANTS = 8


class Tiers:
    """The three places where an entry can be, and a version that says when a key has changed in any.

    Only reading makes an entry hot. Writing just forgets its key, so the store alone decides which of two
    rival answers stays, and answers that are never asked for again take no memory.
    """

    def __init__(self, stored: interfaces.Cache, reader: BatchReader, health: Health) -> None:
        self._stored = stored
        self._reader = reader
        self._health = health
        self._hot: Lru[bytes, dict[Hashable, CachedResponse]] = Lru(limits.HOT_ENTRY_BYTES)
        self._unwritten: dict[bytes, list[Entry]] = {}
        self._versions = [0] * 2**16
        self.cursor: int | None = None
        """How far it has read the store's removals."""

    async def look_up(self, decision: Decision, plan: Plan) -> CachedResponse | Absent:
        if plan.skip is not None:
            return Absent(plan.skip)
        key = decision.key
        variant = (decision.form, plan.zero_usage, plan.ban, decision.names)
        hot = self.hot(key, variant)
        if hot and young_enough(hot.created_ms, plan.max_age_ms):
            return hot
        while True:
            entries = await self.read(key)
            version = self.version(key)
            if not entries:
                return Absent(Reason.NEW, version)
            found = await choose(entries, decision, plan)
            if version == self.version(key):
                break
        if isinstance(found, Reason):
            return Absent(found, version, max(entry.asked_us for entry in entries))
        self.keep_hot(key, variant, found)
        return found

    def version(self, key: bytes) -> int:
        """A number that changes when the key does. Keys share numbers, so it can change without cause."""
        return self._versions[key[0] << 8 | key[1]]

    def hot(self, key: bytes, variant: Hashable) -> CachedResponse | None:
        variants = self._hot.get(key)
        return variants.get(variant) if variants else None

    def keep_hot(self, key: bytes, variant: Hashable, response: CachedResponse) -> None:
        if (others := self._hot.get(key)) and len(others) < MOST_VARIANTS:
            variants = others | {variant: response}
            self._hot.put(key, variants, sum(each.size for each in variants.values()))
        else:
            self._hot.put(key, {variant: response}, response.size)

    async def read(self, key: bytes) -> list[Entry]:
        """Every form of the key, written or not, as it is when this returns."""
        while True:
            version = self.version(key)
            stored = await self._reader.get(key)
            if version == self.version(key):
                return self._with_unwritten(key, stored)

    def _with_unwritten(self, key: bytes, stored: list[Entry]) -> list[Entry]:
        if key not in self._unwritten:
            return stored
        entries = stored + self._unwritten[key]
        replaced_us = max((entry.asked_us for entry in entries if entry.replaces), default=0)
        return [entry for entry in entries if entry.asked_us >= replaced_us]

    def queued(self, entry: Entry) -> None:
        """Serve the entry, which carries its usage, until it has left the queue."""
        self._unwritten.setdefault(entry.key, []).append(entry)
        self._forget(entry.key)

    def is_queued(self, entry: Entry) -> bool:
        return any(other is entry for other in self._unwritten.get(entry.key, ()))

    def dequeued(self, entry: Entry) -> None:
        key = entry.key
        if others := [other for other in self._unwritten.pop(key) if other is not entry]:
            self._unwritten[key] = others
        self._forget(key)

    def _forget(self, key: bytes) -> None:
        self._hot.drop(key)
        self._versions[key[0] << 8 | key[1]] += 1

    async def catch_up(self) -> None:
        """Forget what any process has deleted or replaced."""
        self.cursor, keys = await self._stored.removals(self.cursor)
        if keys is None:
            self._hot.clear()
            self._versions = [version + 1 for version in self._versions]
        for key in keys or ():
            self._forget(key)

    async def watch(self) -> None:
        """Catch up a few times a second, for ever."""
        while True:
            await asyncio.sleep(limits.REMOVAL_POLL_S)
            try:
                await self._poll()
            except Exception as error:
                self._health.fail(READ, error)
            else:
                self._health.recover(READ)

    async def _poll(self) -> None:
        for patience_s in POLL_PATIENCE_S:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(patience_s):
                    return await self.catch_up()
        raise StoreError("it does not answer")
