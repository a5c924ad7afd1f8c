"""Tells processes on one store which of them makes a call. A claim lapses unless its process renews it."""

import asyncio
import contextlib
import secrets
from collections import Counter
from collections.abc import Iterator

from proxy import limits
from proxy.cache.health import CLAIM, Health
from storage.interfaces import Claims, StoreError

RETRY_S = 0.25


class CacheLock:
    """The claims of one process, which it takes, renews and releases in batches."""

    def __init__(self, claims: Claims, health: Health) -> None:
        self._claims = claims
        self._health = health
        self._owner = secrets.token_bytes(16)
        self._interest: Counter[bytes] = Counter()
        self._held: set[bytes] = set()
        self._asking: list[tuple[bytes, asyncio.Future[bool]]] = []
        self._wake = asyncio.Event()

    @contextlib.contextmanager
    def interested(self, slot: bytes) -> Iterator[None]:
        """A claim won inside is renewed until the end, and then released."""
        self._interest[slot] += 1
        try:
            yield
        finally:
            self._interest[slot] -= 1
            if not self._interest[slot]:
                del self._interest[slot]
                self._wake.set()

    async def claim(self, slot: bytes) -> bool:
        """Whether to make the call. Yes while the store cannot say: paying twice beats not answering."""
        if self._health.stalled:
            return True
        answer: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._asking.append((slot, answer))
        self._wake.set()
        try:
            return await asyncio.wait_for(answer, limits.STORE_WAIT_S)
        except TimeoutError:
            self._health.stall(CLAIM)
            return True

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        renew_at = 0.0
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(RETRY_S):
                    await self._wake.wait()
            self._wake.clear()
            renew = loop.time() >= renew_at or CLAIM in self._health.faults
            if renew:
                renew_at = loop.time() + limits.CLAIM_LEASE_S / 4
            await self.sync(renew=renew)

    async def sync(self, *, renew: bool = False) -> None:
        """One round with the store for everything that was asked for or given up since the last."""
        asking, self._asking = self._asking, []
        wanted = {slot for slot, _ in asking} | (self._held & self._interest.keys() if renew else set())
        won = wanted
        try:
            if wanted or CLAIM in self._health.faults:
                won = await self._claims.take(wanted, self._owner, int(limits.CLAIM_LEASE_S * 1000))
                self._health.recover(CLAIM)
        except StoreError as error:
            self._health.fail(CLAIM, error)
        self._held |= won
        for slot, answer in asking:
            if not answer.done():
                answer.set_result(slot in won)
        if done := self._held - self._interest.keys():
            self._held -= done
            with contextlib.suppress(StoreError):  # They will lapse.
                await self._claims.release(done, self._owner)
