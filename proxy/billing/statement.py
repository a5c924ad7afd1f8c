"""Formats the result of `runic reconcile`, as text and as JSON."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from proxy.billing.reconcile import Period, SettleCounts
from proxy.util.units import counted, format_moment, format_usd, usd
from storage.records import Totals

_UNKNOWN = "calls whose cost is still unknown, which count as 0 in the ledger"
_UPSTREAM_HIGHER = (
    "calls with this key that went around Runic, or into another store or --scope",
    "calls that were billed although no 2xx reply came, or that a crash cut off",
)
_LEDGER_HIGHER = (
    "the upstream's count lagging behind its latest calls",
    "calls that this ledger has from another upstream, or from another key in the same team or --scope",
    "costs that your own code reported to /decisions/store",
)
_EITHER = (
    "calls and jobs that ran across midnight UTC, since a cost counts at its call's time here",
    "rounding: each cost is rounded to a nano-dollar",
)


def _exact_usd(nano_usd: int | None) -> str:
    """Format an amount with every digit, since two figures that differ must not look equal."""
    if nano_usd is None:
        return "unknown"
    dollars, _, fraction = format_usd(abs(nano_usd)).partition(".")
    return f"{'-' if nano_usd < 0 else ''}${dollars}.{fraction:0<2}"


def _period_json(period: Period) -> dict[str, Any]:
    amounts = {
        "ledgerUsd": period.ledger.spent_nano_usd,
        "upstreamUsd": period.upstream_nano_usd,
        "differenceUsd": period.difference_nano_usd,
        "upstreamByokUsd": period.byok_nano_usd,
    }
    return (
        {"since": format_moment(period.since_ms)}
        | {name: None if amount is None else usd(amount) for name, amount in amounts.items()}
        | {"misses": period.ledger.misses, "unknownCost": period.ledger.unknown_cost}
    )


@dataclass(frozen=True)
class Statement:
    """The ledger beside the upstream's count, after settling."""

    HEADINGS = ("UTC", "Ledger", "Upstream", "Difference", "Unknown costs")

    settling: SettleCounts
    periods: dict[str, Period]
    ever: Totals

    def causes(self) -> list[str]:
        """List what can explain the differences that were found."""
        differences = [period.difference_nano_usd or 0 for period in self.periods.values()]
        unknown = any(period.ledger.unknown_cost for period in self.periods.values())
        return [
            *([_UNKNOWN] if unknown and max(differences) > 0 else []),
            *(_UPSTREAM_HIGHER if max(differences) > 0 else ()),
            *(_LEDGER_HIGHER if min(differences) < 0 else ()),
            *(_EITHER if any(differences) else ()),
        ]

    def as_json(self) -> dict[str, Any]:
        settling = self.settling
        return {
            "settled": settling.settled,
            "settledUsd": usd(settling.settled_nano_usd),
            "unknownCost": self.ever.unknown_cost,
            "left": {
                "noRecord": settling.no_record,
                "noId": settling.no_id,
                "unanswered": settling.unanswered,
            },
            **{name: _period_json(period) for name, period in self.periods.items()},
            "causes": self.causes(),
        }

    def settling_lines(self) -> Iterator[str]:
        settling = self.settling
        yield f"Settled {counted(settling.settled, 'call')}, for {_exact_usd(settling.settled_nano_usd)}."
        for count, why in (
            (settling.no_record, "the upstream has no cost so far. Run this again later"),
            (settling.no_id, "the reply gave no id to ask by"),
            (settling.unanswered, "the upstream did not answer"),
        ):
            if count:
                yield f"Left unknown: {counted(count, 'call')} for which {why}."
        if not self.ever.misses:
            yield (
                "The ledger has no call by this key. Check --store, give --scope if the server has one, "
                "and --upstream-key for the calls of access tokens."
            )

    def rows(self) -> Iterator[tuple[object, ...]]:
        for name, period in self.periods.items():
            amounts = (period.ledger.spent_nano_usd, period.upstream_nano_usd, period.difference_nano_usd)
            yield (
                "Today" if name == "day" else "This month",
                *map(_exact_usd, amounts),
                period.ledger.unknown_cost,
            )

    def explanation(self) -> Iterator[str]:
        if byok := self.periods["month"].byok_nano_usd:
            yield f"The upstream's month includes {_exact_usd(byok)} spent on your own provider keys (BYOK)."
        if causes := self.causes():
            yield "The difference is the upstream's count less the ledger's. It can come from:"
            yield from (f"  - {cause}" for cause in causes)
        elif any(period.difference_nano_usd is None for period in self.periods.values()):
            yield "The upstream gave no count at GET /key to compare the ledger with."
        else:
            yield "The ledger and the upstream agree: there is no difference."
