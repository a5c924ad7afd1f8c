"""Holds a payer, which is an access token or a run, to its budget, also when its calls come at once.

A call's cost is known only when it ends. So a call starts only if the budget would still have room after
all that are under way, in any process, each reckoned at the dearest recent call to its model. A call that
ended with no known cost keeps that reserve until it is settled.
"""

import asyncio
import contextlib
import hashlib
import random
import time
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator, Iterable
from typing import NamedTuple

from proxy.cache.cache import Cache
from proxy.cache.claims import poll_delays
from proxy.errors import RefusalError
from proxy.util.units import counted, show_usd
from storage.interfaces import Ledger, StoreError
from storage.records import ALL, NANO_PER_USD, Event, Filter, Grouping, GroupKey, Labels, Spent, Totals

RECENT_CALLS = 20
FIRST_PRICE_S = 2.0
"""How long a call waits to learn its model's price from another."""
UNKNOWN_PRICE = NANO_PER_USD
"""The room that is kept for a call with no price to go by. It is never booked."""

Model = tuple[str, str | None]
"""An upstream's name, and a model's."""


class Limit(NamedTuple):
    """A budget, the events that count against it, and the words for refusing a call."""

    nano_usd: int
    where: Filter = ALL
    payer: str = "This run"
    period: str = ""
    cure: str = "raise --budget"

    def refusal(self, spent: Spent, reserved: int = 0) -> RefusalError:
        held = f", and {show_usd(reserved)} is held for {counted(spent.unknown_cost, 'call')} of unknown cost"
        used = f"{show_usd(spent.nano_usd)} of its {show_usd(self.nano_usd)}{self.period}"
        cure = f"Hits are still served; for more, {self.cure}."
        return RefusalError(402, f"{self.payer} has spent {used}{held if reserved else ''}. {cure}")


def _sum_spending(events: Iterable[Event]) -> Spent:
    return Spent.of(Totals.sum(map(Totals.of, events)))


def _add_spending(one: Spent, other: Spent) -> Spent:
    return Spent(one.nano_usd + other.nano_usd, one.unknown_cost + other.unknown_cost)


def _model_of(labels: Labels) -> Model:
    return labels.upstream, labels.model


class Account:
    """The budget of a payer whose calls are all made by this process, as under `runic run --budget`."""

    def __init__(self, limit: Limit | None) -> None:
        self._limit = limit
        self.spent_here = Spent()
        self.exhausted = False
        """Whether a call has been refused."""
        self._under_way: Counter[Model] = Counter()
        self._costs: defaultdict[Model, deque[int]] = defaultdict(lambda: deque(maxlen=RECENT_CALLS))
        self._unknown: dict[bytes, Model] = {}
        """The misses whose cost is still to come."""
        self._mean_costs: dict[GroupKey, int] = {}
        """By model, from the ledger, for calls of unknown cost that this process has no price for."""
        self._priceless: set[Model] = set()
        self._line = asyncio.Lock()

    async def _read_limit(self) -> Limit | None:
        return self._limit

    async def spent_bounds(self, where: Filter) -> tuple[Spent, Spent]:
        """Return the least and the most that was spent. They differ only while events are being written."""
        return self.spent_here, self.spent_here

    async def _read_mean_costs(self, where: Filter, spent: Spent) -> None:
        """Bring `_mean_costs` up to date."""

    async def _share_reserve(self, held: contextlib.AsyncExitStack, reserve: int) -> int:
        """Show a call's reserve to other processes until `held` ends, and return the sum of theirs."""
        return 0

    def _estimate_cost(self, model: Model) -> int:
        return max(self._costs.get(model, ()), default=UNKNOWN_PRICE)

    def note(self, event: Event, *, final: bool = False) -> None:
        """Count a miss or a settlement. `final` says that no cost is to come for a miss that has none."""
        spent, model, usage = Spent.of(Totals.of(event)), _model_of(event.labels), event.usage
        self.spent_here = _add_spending(self.spent_here, spent)
        costs = self._costs[model]
        if spent.unknown_cost > 0:
            self._unknown[event.id] = model
            if final:
                self._priceless.add(model)
        else:
            self._unknown.pop(event.miss_id or b"", None)
            if spent.nano_usd or usage.tokens:  # A failure's $0 is no price.
                costs.append(spent.nano_usd)

    @contextlib.asynccontextmanager
    async def turn(self, labels: Labels) -> AsyncIterator[None]:
        """Wait for room, and then hold it for one call, which must be noted inside the block."""
        model, learn_until = _model_of(labels), time.monotonic() + FIRST_PRICE_S
        async with contextlib.AsyncExitStack() as held:
            if self._line.locked() or not await self._try_start(held, model, learn_until):
                async with self._line:
                    for pause_s in poll_delays():
                        if await self._try_start(held, model, learn_until):
                            break
                        await asyncio.sleep(pause_s * random.random())  # Out of step with other processes.
            yield

    async def _try_start(self, held: contextlib.AsyncExitStack, model: Model, learn_until: float) -> bool:
        """Reserve budget for a call until `held` ends. False means wait; a spent budget raises."""
        async with contextlib.AsyncExitStack() as trial:
            if limit := await self._read_limit():
                elsewhere = await self._share_reserve(trial, self._estimate_cost(model))
                before = self.spent_here
                at_least, at_most = await self.spent_bounds(limit.where)
                await self._read_mean_costs(limit.where, at_most)
                busy = bool(elsewhere or self._under_way)
                if refusal := self._find_refusal(limit, at_least, model, busy):
                    self.exhausted = True
                    raise refusal
                # Calls may have ended while the ledger was read.
                spent, unknown = (m + n - b for m, n, b in zip(at_most, self.spent_here, before, strict=True))
                reserved = sum(self._estimate_cost(each) * calls for each, calls in self._under_way.items())
                if spent + self._reserve_for_unknown(unknown) + reserved + elsewhere >= limit.nano_usd:
                    return False
                if busy and model not in self._costs and time.monotonic() < learn_until:
                    return False
            self._under_way[model] += 1
            trial.callback(self._end_call, model)
            held.push_async_exit(trial.pop_all())
            return True

    def _end_call(self, model: Model) -> None:
        self._under_way -= Counter([model])

    def _reserve_for_unknown(self, unknown: int) -> int:
        """Return the reserve for so many calls of unknown cost.

        Those of other processes are reckoned at the dearest known price. With none, they hold nothing until
        this process has made a call, or else a restart could leave a payer with no way to learn any price.
        """
        seen, means = {model: max(costs) for model, costs in self._costs.items() if costs}, self._mean_costs
        prices = (seen.get(model, means.get(model[1], UNKNOWN_PRICE)) for model in self._unknown.values())
        own = sorted(prices, reverse=True)[: max(0, unknown)]
        dearest = max((*seen.values(), *means.values()), default=UNKNOWN_PRICE if self._costs else 0)
        return sum(own) + max(0, unknown - len(own)) * dearest

    def _find_refusal(self, limit: Limit, spent: Spent, model: Model, busy: bool) -> RefusalError | None:
        """Return the refusal if waiting for the calls under way would not help."""
        if spent.nano_usd >= limit.nano_usd:
            return limit.refusal(spent)
        if model in self._priceless:
            cure = (
                f"{model[1]} reports no cost and has no known price. Start Runic with --price "
                f"'{model[1]}=IN,OUT', in dollars a million tokens. If it reports no tokens, only 0,0 helps."
                if model[1]
                else "such calls as this name no model and report no cost. Make them without a budget."
            )
            return RefusalError(402, f"{limit.payer} has a budget, but {cure}")
        held = self._reserve_for_unknown(spent.unknown_cost)
        return limit.refusal(spent, held) if not busy and spent.nano_usd + held >= limit.nano_usd else None


class SharedAccount(Account):
    """A payer whose calls any process may make, so that only the ledger knows its spend."""

    def __init__(self, identity: tuple[str, ...], limit: Limit | None, ledger: Ledger, cache: Cache) -> None:
        super().__init__(limit)
        self._group = hashlib.sha256(ascii(identity).encode()).digest()
        self._ledger = ledger
        self._cache = cache
        self._means_read_at: tuple[int, bool] | None = None

    async def _read_mean_costs(self, where: Filter, spent: Spent) -> None:
        """Read the means whenever the number of unknown costs has changed, or the first cost has come."""
        state = spent.unknown_cost, spent.nano_usd > 0
        if spent.unknown_cost > 0 and state != self._means_read_at:
            with contextlib.suppress(StoreError):
                async with self._cache.health.time_limit():
                    by_model = await self._ledger.totals(where, Grouping.MODEL)
                self._means_read_at = state
                self._mean_costs = {
                    model: paid // max(1, totals.misses - totals.unpriced)
                    for model, totals in by_model.items()
                    if (paid := Spent.of(totals).nano_usd)
                }

    async def spent_bounds(self, where: Filter) -> tuple[Spent, Spent]:
        ledger, queued = self._ledger, list(filter(where.matches_event, self._cache.unwritten_misses()))
        try:
            async with self._cache.health.time_limit():
                stored = await ledger.spent(where)
                written = await ledger.misses([event.id for event in queued]) if queued else {}
        except StoreError:
            raise RefusalError(503, "Runic cannot read its store to check the budget. Retry soon.") from None
        unwritten = [event for event in queued if event.id not in written and event.miss_id is None]
        return _add_spending(stored, _sum_spending(unwritten)), _add_spending(stored, _sum_spending(queued))

    async def _share_reserve(self, held: contextlib.AsyncExitStack, reserve: int) -> int:
        claims = self._cache.claims
        return await held.enter_async_context(claims.share_amount(self._group, reserve)) if claims else 0
