"""Decides which of the processes on one store makes a call, so that only one of them pays.

A claim is a lease on a slot, kept in the store. A task names its slots to `keep_claims`, and tries to
`take` them. One background loop sends all of that to the store in batches:

    wanted ──take──▶ held ──no task is interested any more──▶ released
                      └── renewed four times a lease; if the process dies, the lease lapses

A process that loses a slot looks for the answer and tries again, after a delay. While the store cannot be
reached every slot counts as won: paying twice is better than not answering.
"""

import asyncio
import contextlib
import itertools
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterator

from proxy import limits
from proxy.cache.health import CLAIM, Health
from storage import interfaces
from storage.interfaces import StoreError

RETRY_S = 0.25
RENEWALS_PER_LEASE = 4

_Question = tuple[set[bytes], asyncio.Future[set[bytes]]]


def poll_delays() -> Iterator[float]:
    """Yield, without end, the seconds to wait between looks for what another call is to bring."""
    yield from (0.02, 0.04, 0.08, 0.16)
    yield from itertools.repeat(0.25)


class Claims:
    """The claims of one process, which it takes, renews and releases in batches."""

    def __init__(self, claims: interfaces.Leases, health: Health) -> None:
        self._claims = claims
        self._health = health
        self._owner = secrets.token_bytes(16)
        self._interest: Counter[bytes] = Counter()
        self._held: set[bytes] = set()
        self._left_ms: dict[bytes, int] = {}
        """What was left of the lease on each wanted slot that another process held, at the last try."""
        self._asking: list[_Question] = []
        self._wake = asyncio.Event()

    @contextlib.contextmanager
    def keep_claims(self, slots: Collection[bytes]) -> Iterator[None]:
        """Renew the claims that are won during the block, and release them at its end."""
        self._interest.update(slots)
        try:
            yield
        finally:
            for slot in slots:
                self._interest[slot] -= 1
                if not self._interest[slot]:
                    del self._interest[slot]
                    self._left_ms.pop(slot, None)
                    self._wake.set()

    async def take(self, slots: set[bytes]) -> set[bytes]:
        """Return the slots that this process won. If the store is down, return all."""
        if self._health.stalled:
            return slots
        answer: asyncio.Future[set[bytes]] = asyncio.get_running_loop().create_future()
        self._asking.append((slots, answer))
        self._wake.set()
        return await answer

    def is_lapsing(self, slot: bytes) -> bool:
        """Say whether the holder of this claim is late in renewing it, and so has probably died."""
        unrenewed_s = limits.CLAIM_LEASE_S - self._left_ms[slot] / 1000 if slot in self._left_ms else 0
        return unrenewed_s > limits.CLAIM_LEASE_S / RENEWALS_PER_LEASE + 2 * RETRY_S

    @contextlib.asynccontextmanager
    async def share_amount(self, group: bytes, amount: int) -> AsyncIterator[int]:
        """Show an amount to other processes during the block, and yield the sum of theirs in this group.

        The amount is written in the slot of a claim. The sum is 0 if the store cannot say.
        """
        prefix, others = group[:16], []
        with self.keep_claims(slots := {prefix + amount.to_bytes(8) + secrets.token_bytes(8)}):
            await self.take(slots)
            if not self._health.stalled:
                with contextlib.suppress(StoreError):
                    async with self._health.time_limit():
                        others = await self._claims.held_by_others(prefix, self._owner)
            yield sum(int.from_bytes(slot[16:24]) for slot in others)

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
                renew_at = loop.time() + limits.CLAIM_LEASE_S / RENEWALS_PER_LEASE
            await self.sync(renew=renew)

    async def sync(self, *, renew: bool = False) -> None:
        """Send the store all that was asked for or given up since the last round."""
        asking, self._asking = self._asking, []

        def give_up() -> None:
            self._health.stall(CLAIM)
            for slots, answer in asking + self._asking:
                if not answer.done():
                    answer.set_result(slots)

        with self._health.on_timeout(give_up):
            await self._take(asking, self._held & self._interest.keys() if renew else set())
            if done := self._held - self._interest.keys():
                self._held -= done
                with contextlib.suppress(StoreError):  # They will lapse.
                    await self._claims.release(done, self._owner)

    async def _take(self, asking: list[_Question], renewed: set[bytes]) -> None:
        won = wanted = renewed.union(*(slots for slots, _ in asking))
        try:
            if wanted or CLAIM in self._health.faults:
                lost = await self._claims.take(wanted, self._owner, int(limits.CLAIM_LEASE_S * 1000))
                self._left_ms.update({slot: ms for slot, ms in lost.items() if slot in self._interest})
                won = wanted - lost.keys()
                self._health.recover(CLAIM)
        except Exception as error:
            self._health.fail(CLAIM, error)
        self._held |= won
        for slots, answer in asking:
            if not answer.done():
                answer.set_result(slots & won)
