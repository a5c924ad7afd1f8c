"""Entries whose callers were answered before their commit, while the store could not be written."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence

from proxy import limits
from proxy.cache.tiers import Tiers
from storage import interfaces
from storage.interfaces import StoreError
from storage.records import Entry, Filter

MISSES_PER_DELETE = 2048


class LateEntries:
    """Applies other processes' deletes to them, since those cannot see this process's queue."""

    def __init__(
        self, stored: interfaces.Cache, tiers: Tiers, delete: Callable[[Filter], Awaitable[int]]
    ) -> None:
        self._stored = stored
        self._tiers = tiers
        self._delete = delete
        self._watched: list[Entry] = []
        self._cursor = 0

    def note(self, entries: Sequence[Entry]) -> None:
        if not self._watched:
            self._cursor = self._tiers.cursor or 0
        self._watched += entries

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(limits.REMOVAL_POLL_S)
            await self.check()

    async def check(self) -> None:
        """An entry is watched until one look after its commit. A delete after that finds it by itself."""
        if not (watched := self._watched.copy()):
            return
        queued = list(filter(self._tiers.is_queued, watched))
        with contextlib.suppress(StoreError):
            for cursor, where in await self._stored.deletes(self._cursor):
                misses = list(
                    {entry.miss_id for entry in watched if entry.miss_id and where.matches_entry(entry)}
                )
                for start in range(0, len(misses), MISSES_PER_DELETE):
                    await self._delete(Filter(miss_ids=set(misses[start : start + MISSES_PER_DELETE])))
                self._cursor = cursor
            self._watched[: len(watched)] = queued
