"""What a server does to its store by itself: folds the log, and erases what is past its retention."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable

from proxy.cache.health import Health
from proxy.util.units import counted, now_ms
from storage.interfaces import Store, StoreError
from storage.records import Filter

TIDY_EVERY_S = 1.0
ERASE_EVERY_S = (1.0, 600.0)
"""A hundredth of the retention, within these bounds."""

log = logging.getLogger("runic")


class Upkeep:
    """The jobs. Folding rests while the store is in trouble, since the writer needs the connection more."""

    def __init__(self, store: Store, health: Health, delete: Callable[[Filter], Awaitable[int]]) -> None:
        self._store = store
        self._health = health
        self._delete = delete

    async def keep_tidy(self) -> None:
        while True:
            await asyncio.sleep(TIDY_EVERY_S)
            await self.tidy()

    async def tidy(self) -> None:
        with contextlib.suppress(StoreError):
            while not self._health.faults and await self._store.tidy():
                pass

    async def keep_erasing(self, retain_s: float) -> None:
        while True:
            expired = Filter(until_ms=max(0, now_ms() - round(retain_s * 1000)), run_texts=True)
            try:
                if await self._store.entries.scan(expired, limit=1):
                    log.info("--retain erased %s", counted(await self._delete(expired), "answer"))
            except StoreError as error:
                log.warning("--retain could not erase old answers, and will try again: %s", error)
            await asyncio.sleep(min(max(ERASE_EVERY_S[0], retain_s / 100), ERASE_EVERY_S[1]))
