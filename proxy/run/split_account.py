"""Holds a run to one budget where a team's server keeps a ledger for each of its keys."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable

from proxy.auth.accounts import Account, Limit, Model
from proxy.billing.cost_client import Credentials
from proxy.errors import RefusalError
from storage.records import Filter, Labels, Spent


class SplitAccount(Account):
    """Adds up the keys' spend, as the server tells it. While there is one key, the server alone decides."""

    def __init__(self, nano_usd: int, ask: Callable[[Credentials], Awaitable[Spent]]) -> None:
        super().__init__(Limit(nano_usd))
        self.nano_usd = nano_usd
        self._ask = ask
        self._spent_by: dict[Credentials, Spent] = {}
        self._ended: defaultdict[Credentials, set[Model]] = defaultdict(set)
        """The models of the calls that have ended since their key's spend was asked for."""
        self._asking = asyncio.Lock()

    async def _read_limit(self) -> Limit | None:
        return self._limit if len(self._spent_by) > 1 else None

    async def spent_bounds(self, where: Filter) -> tuple[Spent, Spent]:
        async with self._asking:
            while self._ended:
                await self._catch_up(*self._ended.popitem())
        spent = Spent(*map(sum, zip(*self._spent_by.values(), strict=True)))
        return spent, spent

    async def _catch_up(self, key: Credentials, models: set[Model]) -> None:
        before = self._spent_by[key]
        try:
            self._spent_by[key] = await self._ask(key)
        except RefusalError:  # The server refused that key, or is down.
            return
        except asyncio.CancelledError:
            self._ended[key] |= models
            raise
        if (more := self._spent_by[key].nano_usd - before.nano_usd) > 0:
            for model in models:  # Any one of the calls may have cost it all.
                self._costs[model].append(more)

    @contextlib.asynccontextmanager
    async def turn_of(self, key: Credentials, labels: Labels) -> AsyncIterator[RefusalError | None]:
        """Hold room for a call, which may be a hit. If there is none, yield the refusal for a miss."""
        self._spent_by.setdefault(key, Spent())
        async with contextlib.AsyncExitStack() as turn:
            try:
                await turn.enter_async_context(self.turn(labels))
            except RefusalError as refusal:
                yield refusal
                return
            try:
                yield None
            finally:
                self._ended[key].add((labels.upstream, labels.model))
