"""Settles one key's unknown costs, and compares the ledger with the upstream's own count."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple, TypeVar

from proxy.billing.cost_client import MAX_ASKING, CostClient, CostReference, NoAnswerError
from proxy.billing.settler import already_settled
from proxy.util.units import format_moment, now_ms, parse_moment_ms
from storage.ids import new_id
from storage.interfaces import Store
from storage.records import DEFAULT_UPSTREAM, NANO_PER_USD, Event, Filter, Totals, Usage

PAGE_SIZE = 500
RETRY_PAUSES_S = (0.5, 1.0, 2.0)
MAX_FAILURES_IN_A_ROW = 2 * MAX_ASKING
"""After so many, the other calls are not asked about."""

T = TypeVar("T")


@dataclass
class SettleCounts:
    """What became of the misses whose cost was unknown."""

    settled: int = 0
    settled_nano_usd: int = 0
    no_record: int = 0
    """The upstream has no cost for them so far."""
    no_id: int = 0
    """Their replies gave nothing to ask by."""
    unanswered: int = 0
    fault: str | None = None
    """Why the upstream left a question unanswered."""


class Period(NamedTuple):
    """The spend of one UTC day or month so far."""

    since_ms: int
    ledger: Totals
    charged_nano_usd: int | None
    """The key's own count. None if the upstream gave none."""
    byok_nano_usd: int
    """What the key's calls cost at the user's own providers, which the ledger holds too."""

    @property
    def upstream_nano_usd(self) -> int | None:
        return None if self.charged_nano_usd is None else self.charged_nano_usd + self.byok_nano_usd

    @property
    def difference_nano_usd(self) -> int | None:
        """Above 0 where the upstream has counted more than the ledger."""
        upstream = self.upstream_nano_usd
        return None if upstream is None else upstream - self.ledger.spent_nano_usd


def _to_nano(amount: object) -> int | None:
    if isinstance(amount, bool) or not isinstance(amount, int | float) or not 0 <= amount < 2**53:
        return None
    return round(Decimal(repr(amount)) * NANO_PER_USD)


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
        self.settling = SettleCounts()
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

        async for page in self._page_unsettled(since_ms):
            workers = [work(page) for _ in range(MAX_ASKING)]
            for failure in await asyncio.gather(*workers, return_exceptions=True):
                if failure:
                    raise failure

    async def _page_unsettled(self, since_ms: int | None) -> AsyncIterator[Iterator[Event]]:
        for scope in self._scopes:
            where, after = Filter(scope, since_ms=since_ms, upstream=DEFAULT_UPSTREAM), None
            while page := await self._store.ledger.unsettled(where, limit=PAGE_SIZE, after=after):
                yield (miss for _, miss in page)
                after = page[-1][0]

    async def _settle(self, miss: Event) -> None:
        reference, settling = CostReference.of(miss), self.settling
        if not any(reference):
            settling.no_id += 1
        elif found := await self._ask_for_cost(reference):
            settlement = miss.settlement(new_id(now_ms()), found)
            await self._store.append([settlement])
            if not await already_settled(self._store.ledger, settlement):
                settling.settled += 1
                settling.settled_nano_usd += settlement.usage.cost_nano_usd

    async def _ask_for_cost(self, reference: CostReference) -> Usage | None:
        """Ask for a call's cost. If there is none, count the call under the cause."""
        if self._failures_in_a_row < MAX_FAILURES_IN_A_ROW:
            try:
                found = await _with_retries(lambda: self._costs.cost(reference))
            except NoAnswerError as error:
                self.settling.fault = str(error)
                self._failures_in_a_row += 1
            else:
                self.settling.no_record += found is None
                self._failures_in_a_row = 0
                return found
        self.settling.unanswered += 1
        return None

    async def compare(self) -> dict[str, Period]:
        """Set today and this month beside the upstream's count, if it has one. Raises KeyRefusedError."""
        try:
            counts = await _with_retries(self._costs.key)
        except NoAnswerError as error:
            counts, self.settling.fault = {}, str(error)
        now = now_ms()
        today, periods = format_moment(now)[:10], {}
        for name, start, suffix in (("day", today, "daily"), ("month", f"{today[:8]}01", "monthly")):
            since_ms = parse_moment_ms(start, now)
            charged, byok = (_to_nano(counts.get(f"{kind}_{suffix}")) for kind in ("usage", "byok_usage"))
            periods[name] = Period(since_ms, await self.totals(since_ms), charged, byok or 0)
        return periods

    async def totals(self, since_ms: int | None) -> Totals:
        each = [
            await self._store.ledger.totals(Filter(scope, since_ms=since_ms, upstream=DEFAULT_UPSTREAM))
            for scope in self._scopes
        ]
        return Totals.sum(totals for grouped in each for totals in grouped.values())
