"""Reads records for many callers at once, since a trip to the store costs more than a row."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection
from typing import Generic, TypeVar

from proxy.cache.gathering import gather
from proxy.cache.health import READ, Health
from proxy.cache.timeout import StoreTimeout
from storage.interfaces import StoreError
from storage.records import Alias, Entry

KEYS_PER_READ = 64

R = TypeVar("R", Entry, Alias)
T = TypeVar("T")


class BatchReader(Generic[R]):
    """Gathers look-ups by key, and answers them with one query."""

    def __init__(
        self,
        find: Callable[[Collection[bytes]], Awaitable[list[R]]],
        health: Health,
        timeout: StoreTimeout | None,
    ) -> None:
        """`timeout` is for a store that can go silent. A local file is always worth waiting for."""
        self._find: Callable[[Collection[bytes]], Awaitable[list[R]]] = find
        self._health = health
        self._timeout = timeout
        self._waiting: list[tuple[bytes, asyncio.Future[list[R]]]] = []
        self._wake = asyncio.Event()

    def get(self, key: bytes) -> asyncio.Future[list[R]]:
        """Ask for the records of a key. There are none while the store cannot be read."""
        future: asyncio.Future[list[R]] = asyncio.get_running_loop().create_future()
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

    async def _answer(self, waiting: list[tuple[bytes, asyncio.Future[list[R]]]]) -> None:
        found = defaultdict(list)
        for record in await self._read({key for key, _ in waiting}):
            found[record.key].append(record)
        for key, future in waiting:
            if not future.done():
                future.set_result(found[key])

    async def _read(self, keys: set[bytes]) -> list[R]:
        try:
            return await self.guarded(lambda: self._find(keys))
        except StoreError:
            return []
        except Exception:  # One row may be to blame.
            return [record for key in keys for record in await self._read({key})] if len(keys) > 1 else []

    async def guarded(self, read: Callable[[], Awaitable[T]]) -> T:
        """Make one read within the time limit, and note any failure. Raises StoreError if it is silent."""
        if READ in self._health.stalled:
            raise StoreError("it does not answer")
        try:
            async with self._timeout.limit() if self._timeout else contextlib.nullcontext():
                return await read()
        except TimeoutError:
            self._health.stall(READ)
            raise StoreError("it does not answer") from None
        except Exception as error:
            self._health.fail(READ, error)
            raise
