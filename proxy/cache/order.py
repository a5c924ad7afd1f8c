"""The order of the calls that replace an answer. The store keeps it, so that no clock can upset it."""

import contextlib
from collections.abc import Collection
from time import time_ns

from proxy.cache.health import WRITE, Health
from proxy.cache.tiers import Tiers
from proxy.cache.timeout import StoreTimeout
from storage import interfaces
from storage.interfaces import StoreError


class Order:
    """Gives each replacing call a number above that of every earlier call, in any process."""

    def __init__(
        self, stored: interfaces.ServingStore, tiers: Tiers, health: Health, timeout: StoreTimeout
    ) -> None:
        self._stored = stored
        self._tiers = tiers
        self._health = health
        self._timeout = timeout
        self._latest = 0

    async def next(self, keys: Collection[bytes]) -> int:
        # Starting from the time keeps calls in order across processes while the store cannot be asked.
        number = self._latest = max(self._latest + 1, time_ns() // 1000)
        counted = None
        if WRITE not in self._health.stalled:
            with contextlib.suppress(StoreError, TimeoutError):
                async with self._timeout.limit():
                    counted = await self._stored.next_order(keys, number)
        if counted is None:  # Then it is above all that can be seen from here.
            seen = [entry.asked_us + 1 for key in keys for entry in await self._tiers.read(key)]
            counted = max([number, *seen])
        self._latest = max(self._latest, counted)
        return counted
