"""Entries as this process sees them: the hot ones, those in the store, and those on their way there."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, Protocol, TypeVar

from proxy import limits
from proxy.keeping.health import Health
from proxy.keeping.journal import Journal
from proxy.keeping.lookups import READ, Lookups
from proxy.lru import Lru
from storage.interfaces import Cache, StoreError
from storage.records import Entry, Event

POLL_PATIENCE_S = (0.3, 0.3, 5.0)
"""Short at first, to get past a connection that died in silence. Then long, for a store that is slow."""


class Sized(Protocol):
    @property
    def size(self) -> int: ...


V = TypeVar("V", bound=Sized)


class _Reading:
    """A look-up under way. It is outdated if its key changes before it ends."""

    outdated = False


class Shelf(Generic[V]):
    """Keeps views of entries hot: values that are made from an entry, ready to serve.

    Only reading makes an entry hot. Writing just forgets its key, so the store alone decides which of two
    rival answers stays, and answers that are never asked for again take no memory.
    """

    def __init__(self, cache: Cache, lookups: Lookups, journal: Journal, health: Health) -> None:
        self._cache = cache
        self._lookups = lookups
        self._journal = journal
        self._health = health
        self._hot: Lru[bytes, dict[Hashable, V]] = Lru(limits.HOT_ENTRY_BYTES)
        self._readings: dict[bytes, list[_Reading]] = {}
        self._unwritten: dict[bytes, list[Entry]] = {}
        self._cursor: int | None = None
        journal.on_written = self._written

    def hot(self, key: bytes, variant: Hashable) -> V | None:
        views = self._hot.get(key)
        return views.get(variant) if views else None

    async def load(
        self, key: bytes, variant: Hashable, view_of: Callable[[list[Entry]], Awaitable[V | None]]
    ) -> V | None:
        """Read every form of the key, and keep hot what `view_of` makes of them."""
        reading = _Reading()
        readings = self._readings.setdefault(key, [])
        readings.append(reading)
        try:
            while True:
                reading.outdated = False
                entries = self._with_unwritten(key, await self._lookups.get(key))
                view = await view_of(entries) if entries else None
                if not reading.outdated:
                    break
        finally:
            readings.remove(reading)
            if not readings:
                del self._readings[key]
        if view is not None:
            views = (self._hot.get(key) or {}) | {variant: view}
            self._hot.put(key, views, sum(view.size for view in views.values()))
        return view

    def _with_unwritten(self, key: bytes, stored: list[Entry]) -> list[Entry]:
        if key not in self._unwritten:
            return stored
        entries = stored + self._unwritten[key]
        replaced_us = max((entry.asked_us for entry in entries if entry.replaces), default=0)
        return [entry for entry in entries if entry.asked_us >= replaced_us]

    def keep(self, miss: Event, entry: Entry) -> asyncio.Future[None]:
        """Commit both, as `Journal.append` does. The entry, which carries its usage, is served meanwhile."""
        key = entry.key
        self._unwritten.setdefault(key, []).append(entry)
        self._forget(key)
        return self._journal.append(miss, entry)

    def _written(self, entry: Entry) -> None:
        key = entry.key
        del self._unwritten[key][0]
        if not self._unwritten[key]:
            del self._unwritten[key]
        self._forget(key)

    def _forget(self, key: bytes) -> None:
        self._hot.drop(key)
        for reading in self._readings.get(key, ()):
            reading.outdated = True

    async def catch_up(self) -> None:
        """Forget what any process has deleted or replaced. Call it after deleting."""
        self._cursor, keys = await self._cache.removals(self._cursor)
        if keys is None:
            self._hot.clear()
        for key in self._readings if keys is None else keys:
            self._forget(key)

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(limits.REMOVAL_POLL_S)
            try:
                await self._poll()
            except StoreError as error:
                self._health.fail(READ, error)
            else:
                self._health.recover(READ)

    async def _poll(self) -> None:
        for patience_s in POLL_PATIENCE_S:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(patience_s):
                    return await self.catch_up()
        raise StoreError("it does not answer")
