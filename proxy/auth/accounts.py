"""Holds each access token to its budget, also when its calls come at once.

A call's cost is known only when it ends. So a call starts only if the budget would still have room after
all that are under way, in any process, at the price of the dearest recent call to their model.
"""

import asyncio
import contextlib
import hashlib
import random
import time
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import NamedTuple

from proxy.auth.budgets import counted_against, spent_by, window_of
from proxy.auth.members import Member
from proxy.cache.cache import Cache
from proxy.cache.claims import pauses
from proxy.errors import RefusalError
from proxy.util.units import show_usd
from storage.interfaces import Ledger, StoreError
from storage.records import NANO_PER_USD, AccessToken, Budget, Usage

RECENT_CALLS = 20
FIRST_PRICE_S = 2.0
"""How long a call waits to learn its model's price from another."""
UNKNOWN_PRICE = NANO_PER_USD
"""The room that is kept for a call with no price to go by. It is never booked."""


class Bounds(NamedTuple):
    """Of what was spent, in nano-dollars. The two differ only while events are being written."""

    at_least: int
    at_most: int


class _Account:
    """One token's calls in this process."""

    def __init__(self) -> None:
        self.under_way: Counter[str | None] = Counter()
        self.costs: dict[str | None, deque[int]] = {}
        self.paid = 0
        self.line = asyncio.Lock()

    def price(self, model: str | None) -> int:
        return max(self.costs.get(model, ()), default=UNKNOWN_PRICE)

    def reserved(self) -> int:
        return sum(self.price(model) * calls for model, calls in self.under_way.items())

    def note(self, model: str | None, usage: Usage) -> None:
        self.paid += usage.cost_nano_usd
        costs = self.costs.setdefault(model, deque(maxlen=RECENT_CALLS))
        if usage.cost_known and (usage.cost_nano_usd or usage.tokens):  # A failure's $0 is no price.
            costs.append(usage.cost_nano_usd)

    def end(self, model: str | None) -> None:
        self.under_way -= Counter([model])


class Accounts:
    """Gives calls their turns. `member` gives a token as it is now, or refuses it."""

    def __init__(self, ledger: Ledger, cache: Cache, member: Callable[[bytes], Awaitable[Member]]) -> None:
        self._ledger = ledger
        self._cache = cache
        self._member = member
        self._accounts: defaultdict[tuple[str, str], _Account] = defaultdict(_Account)

    async def spent(self, token: AccessToken) -> Bounds:
        """In its budget's window, with what is not yet written. Raises StoreError or TimeoutError."""
        where = counted_against(token)
        queued = [event for event in self._cache.unwritten_misses() if where.matches_event(event)]
        async with self._cache.patience.limit():
            stored = (await spent_by(self._ledger, token)).nano_usd
            written = await self._ledger.misses([event.id for event in queued]) if queued else {}
        return Bounds(
            stored + sum(event.usage.cost_nano_usd for event in queued if event.id not in written),
            stored + sum(event.usage.cost_nano_usd for event in queued),
        )

    @contextlib.asynccontextmanager
    async def turn(self, token: AccessToken, model: str | None) -> AsyncIterator[Callable[[Usage], None]]:
        """The block in which one call is made and recorded. What it gives is to be told the call's usage."""
        account = self._accounts[token.team, token.name]
        async with contextlib.AsyncExitStack() as held:
            start = partial(self._start, held, account, token.digest, model, time.monotonic() + FIRST_PRICE_S)
            if account.line.locked() or not await start():
                async with account.line:
                    for pause_s in pauses():
                        if await start():
                            break
                        await asyncio.sleep(pause_s * random.random())  # Out of step with other processes.
            yield partial(account.note, model)

    async def _start(
        self,
        held: contextlib.AsyncExitStack,
        account: _Account,
        digest: bytes,
        model: str | None,
        learn_until: float,
    ) -> bool:
        """Count the call as under way until `held` ends, if there is room for it."""
        token = (await self._member(digest)).token  # It may have been revoked or edited during the wait.
        async with contextlib.AsyncExitStack() as trial:
            if token.budget:
                group = hashlib.sha256(ascii((token.team, token.name)).encode()).digest()
                claims = self._cache.claims
                elsewhere = await trial.enter_async_context(claims.count_peer_calls(group)) if claims else 0
                room = await self._room(account, token, token.budget)
                if room <= account.reserved() + elsewhere * account.price(model):
                    return False
                others = elsewhere or account.under_way
                if others and model not in account.costs and time.monotonic() < learn_until:
                    return False
            account.under_way[model] += 1
            trial.callback(account.end, model)
            held.push_async_exit(trial.pop_all())
            return True

    async def _room(self, account: _Account, token: AccessToken, budget: Budget) -> int:
        """What is sure to be left of the budget. Raises the refusal if it is sure that nothing is."""
        paid = account.paid
        try:
            spent = await self.spent(token)
        except (StoreError, TimeoutError):
            raise RefusalError(503, "Runic cannot read its store to check your budget. Retry soon.") from None
        if spent.at_least >= budget.nano_usd:
            raise RefusalError(
                402,
                f"This access token has spent {show_usd(spent.at_least)} of its {show_usd(budget.nano_usd)} "
                f"per {window_of(budget)}. Hits are still served; for more, wait, or ask its admin to raise "
                "the budget with `runic token edit`.",
            )
        return budget.nano_usd - spent.at_most - (account.paid - paid)  # Calls may have ended meanwhile.
