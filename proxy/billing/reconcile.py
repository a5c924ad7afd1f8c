"""Settles one key's unknown costs, and compares the ledger with the upstream's own count."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import TypeVar

from proxy.billing.cost_client import MAX_ASKING, CostClient, CostReference, NoAnswerError
from proxy.billing.settler import already_settled
from proxy.billing.statement import Period, Statement
from proxy.util.units import format_moment, now_ms, parse_moment_ms, to_nano_usd
from storage.ids import new_id
from storage.interfaces import Store
from storage.records import DEFAULT_UPSTREAM, Event, Filter, Totals, Usage

PAGE_SIZE = 500
RETRY_PAUSES_S = (0.5, 1.0, 2.0)
MAX_FAILURES_IN_A_ROW = 2 * MAX_ASKING
"""After so many, the other calls are not asked about."""

T = TypeVar("T")


def _to_nano(amount: object) -> int | None:
    if isinstance(amount, bool) or not isinstance(amount, int | float) or not 0 <= amount < 2**53:
        return None
    return to_nano_usd(amount)


async def _with_retries(ask: Callable[[], Awaitable[T]]) -> T:
    for pause_s in RETRY_PAUSES_S:
        try:
            return await ask()
        except NoAnswerError:
            await asyncio.sleep(pause_s)
    return await ask()


class Reconciler:
    """Works on the scopes in which one key's calls were booked. A server may be settling them meanwhile."""

    def __init__(self, store: Store, costs: CostClient, scopes: Sequence[str]) -> None:
        self.statement = Statement()
        self._store = store
        self._costs = costs
        self._scopes = scopes
        self._failures_in_a_row = 0

    async def settle(self, since_ms: int | None, on_miss: Callable[[], None]) -> None:
        """Ask for each unknown cost, and book it. Raises KeyRefusedError; what was settled before stays."""

        async def work(misses: Iterator[Event]) -> None:
            for miss in misses:
                await self._settle(miss)
                on_miss()

        for scope in self._scopes:
            where, after = Filter(scope, since_ms=since_ms, upstream=DEFAULT_UPSTREAM), None
            while page := await self._store.ledger.unsettled(where, limit=PAGE_SIZE, after=after):
                misses, after = (miss for _, miss in page), page[-1][0]
                workers = [work(misses) for _ in range(MAX_ASKING)]
                for failure in filter(None, await asyncio.gather(*workers, return_exceptions=True)):
                    raise failure

    async def _settle(self, miss: Event) -> None:
        reference, statement = CostReference.of(miss), self.statement
        if not any(reference):
            statement.no_id += 1
        elif found := await self._ask_for_cost(reference):
            settlement = miss.settlement(new_id(now_ms()), found)
            await self._store.append([settlement])
            if not await already_settled(self._store.ledger, settlement):
                statement.settled += 1
                statement.settled_nano_usd += settlement.usage.cost_nano_usd

    async def _ask_for_cost(self, reference: CostReference) -> Usage | None:
        """Ask for a call's cost. If there is none, count the call under the cause."""
        if self._failures_in_a_row < MAX_FAILURES_IN_A_ROW:
            try:
                found = await _with_retries(lambda: self._costs.cost(reference))
            except NoAnswerError as error:
                self.statement.fault = str(error)
                self._failures_in_a_row += 1
            else:
                self.statement.no_record += found is None
                self._failures_in_a_row = 0
                return found
        self.statement.unanswered += 1
        return None

    async def compare(self) -> Statement:
        """Set today and this month beside the upstream's count, if it has one. Raises KeyRefusedError."""
        try:
            counts = await _with_retries(self._costs.key)
        except NoAnswerError as error:
            counts, self.statement.fault = {}, str(error)
        now = now_ms()
        today, statement = format_moment(now)[:10], self.statement
        for name, start, suffix in (("day", today, "daily"), ("month", f"{today[:8]}01", "monthly")):
            since_ms = parse_moment_ms(start, now)
            charged, byok = (_to_nano(counts.get(f"{kind}_{suffix}")) for kind in ("usage", "byok_usage"))
            upstream = None if charged is None else charged + (byok or 0)
            statement.periods[name] = Period(since_ms, await self.totals(since_ms), upstream, byok or 0)
        statement.ever = await self.totals(None)
        return statement

    async def totals(self, since_ms: int | None) -> Totals:
        each = [
            await self._store.ledger.totals(Filter(scope, since_ms=since_ms, upstream=DEFAULT_UPSTREAM))
            for scope in self._scopes
        ]
        return Totals.sum(totals for grouped in each for totals in grouped.values())
