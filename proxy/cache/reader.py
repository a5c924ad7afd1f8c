"""Reads entries for many callers at once, since a trip to the store costs more than a row."""

import asyncio
import contextlib
from collections import defaultdict

from proxy.cache.gathering import gather
from proxy.cache.health import READ, Health
from proxy.cache.timeout import StoreTimeout
from storage.interfaces import Cache, StoreError
from storage.records import Entry

KEYS_PER_READ = 64


class BatchReader:
    """Gathers look-ups, and answers them with one query."""

    def __init__(self, cache: Cache, health: Health, timeout: StoreTimeout | None) -> None:
        """`timeout` is for a store that can go silent. A local file is always worth waiting for."""
        self._cache = cache
        self._health = health
        self._timeout = timeout
        self._waiting: list[tuple[bytes, asyncio.Future[list[Entry]]]] = []
        self._wake = asyncio.Event()

    def get(self, key: bytes) -> asyncio.Future[list[Entry]]:
        """Every form of the key. None at all while the store cannot be read."""
        future: asyncio.Future[list[Entry]] = asyncio.get_running_loop().create_future()
        self._waiting.append((key, future))
        self._wake.set()
        return future

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            while self._waiting:
                await gather(self._waiting)
                waiting, self._waiting = self._waiting[:KEYS_PER_READ], self._waiting[KEYS_PER_READ:]
                await self._answer(waiting)

    async def _answer(self, waiting: list[tuple[bytes, asyncio.Future[list[Entry]]]]) -> None:
        found = defaultdict(list)
        for entry in await self._read({key for key, _ in waiting}):
            found[entry.key].append(entry)
        for key, future in waiting:
            if not future.done():
                future.set_result(found[key])

    async def _read(self, keys: set[bytes]) -> list[Entry]:
        if READ in self._health.stalled:
            return []
        try:
            async with self._timeout.limit() if self._timeout else contextlib.nullcontext():
                return await self._cache.get(keys)
        except TimeoutError:
            self._health.stall(READ)
        except Exception as error:
            self._health.fail(READ, error)
            if len(keys) > 1 and not isinstance(error, StoreError):  # One row may be to blame.
                return [entry for key in keys for entry in await self._read({key})]
        return []
