"""Formats the result of `runic reconcile`, as text and as JSON."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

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


class Period(NamedTuple):
    """The spend of one UTC day or month so far."""

    since_ms: int
    ledger: Totals
    upstream_nano_usd: int | None
    """The key's own count. None if the upstream gave none."""
    byok_nano_usd: int
    """The part of that which was spent at the user's own providers. The ledger holds it too."""

    @property
    def difference_nano_usd(self) -> int | None:
        """Above 0 where the upstream has counted more than the ledger."""
        upstream = self.upstream_nano_usd
        return None if upstream is None else upstream - self.ledger.spent_nano_usd

    def as_json(self) -> dict[str, Any]:
        upstream, difference = self.upstream_nano_usd, self.difference_nano_usd
        return {
            "since": format_moment(self.since_ms),
            "ledgerUsd": usd(self.ledger.spent_nano_usd),
            "upstreamUsd": None if upstream is None else usd(upstream),
            "differenceUsd": None if difference is None else usd(difference),
            "upstreamByokUsd": usd(self.byok_nano_usd),
            "misses": self.ledger.misses,
            "unknownCost": self.ledger.unknown_cost,
        }


@dataclass
class Statement:
    """What became of the misses whose cost was unknown, and the ledger beside the upstream's count."""

    HEADINGS = ("UTC", "Ledger", "Upstream", "Difference", "Unknown costs")

    settled: int = 0
    settled_nano_usd: int = 0
    no_record: int = 0
    no_id: int = 0
    unanswered: int = 0
    fault: str | None = None
    """Why the upstream left a question unanswered."""
    periods: dict[str, Period] = field(default_factory=dict)
    ever: Totals = field(default_factory=Totals)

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
        return {
            "settled": self.settled,
            "settledUsd": usd(self.settled_nano_usd),
            "unknownCost": self.ever.unknown_cost,
            "left": {"noRecord": self.no_record, "noId": self.no_id, "unanswered": self.unanswered},
            **{name: period.as_json() for name, period in self.periods.items()},
            "causes": self.causes(),
        }

    def settling_lines(self) -> Iterator[str]:
        yield f"Settled {counted(self.settled, 'call')}, for {_exact_usd(self.settled_nano_usd)}."
        for count, why in (
            (self.no_record, "the upstream has no cost so far. Run this again later"),
            (self.no_id, "the reply gave no id to ask by"),
            (self.unanswered, "the upstream did not answer"),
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
