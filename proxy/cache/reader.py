"""Reads records for many callers at once, since a trip to the store costs more than a row."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection
from typing import Generic, TypeVar

from proxy.cache.health import Health
from proxy.util.jobs import let_batch_fill
from storage.interfaces import StoreError
from storage.records import Alias, Entry

KEYS_PER_READ = 64

R = TypeVar("R", Entry, Alias)


class BatchReader(Generic[R]):
    """Gathers look-ups by key, and answers them with one query."""

    def __init__(self, find: Callable[[Collection[bytes]], Awaitable[list[R]]], health: Health) -> None:
        self._find: Callable[[Collection[bytes]], Awaitable[list[R]]] = find
        self._health = health
        self._waiting: list[tuple[bytes, asyncio.Future[list[R]]]] = []
        self._wake = asyncio.Event()
        self._loop = asyncio.get_running_loop()

    def get(self, key: bytes) -> asyncio.Future[list[R]]:
        """Ask for the records of a key. There are none while the store cannot be read."""
        if not self._waiting:
            self._wake.set()
        self._waiting.append((key, future := self._loop.create_future()))
        return future

    async def run(self) -> None:
        """Wait for look-ups, and answer them until none is left."""
        await self._wake.wait()
        while self._waiting:
            await let_batch_fill(self._waiting)
            waiting, self._waiting = self._waiting[:KEYS_PER_READ], self._waiting[KEYS_PER_READ:]
            found = defaultdict(list)
            for record in await self._read({key for key, _ in waiting}):
                found[record.key].append(record)
            for key, future in waiting:
                if not future.done():
                    future.set_result(found[key])
        self._wake.clear()

    async def _read(self, keys: set[bytes]) -> list[R]:
        try:
            async with self._health.reading():
                return await self._find(keys)
        except StoreError:
            return []
        except Exception:  # One row may be to blame.
            return [record for key in keys for record in await self._read({key})] if len(keys) > 1 else []
