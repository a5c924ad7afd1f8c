"""Totals, whole and in groups, as JSON and CSV."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from proxy.reports.spreadsheet import csv_of
from proxy.util.units import counted, format_moment, format_usd, show_usd, usd
from storage.records import Grouping, GroupKey, Totals

Grouped = dict[GroupKey, Totals]

_KEY_LENGTHS: dict[Grouping | None, int] = {Grouping.MONTH: len("2026-01"), Grouping.DAY: len("2026-01-31")}


def savings_share(totals: Totals) -> float:
    without = totals.tokens_spent + totals.tokens_saved
    return totals.tokens_saved / without if without else 0


def unknowns(totals: Totals) -> str:
    return (
        f"Misses with no final token count: {totals.unknown_usage:,}. "
        f"With no cost: {totals.unknown_cost:,}. What was not reported counts as 0."
    )


def reuse(totals: Totals) -> str:
    return (
        f"Reused {counted(totals.inputs_reused, 'embedding input')}. Apportioned by length, and in no other "
        f"figure, that saved {counted(totals.apportioned_tokens_saved, 'token')} and "
        f"{show_usd(totals.apportioned_saved_nano_usd)}."
    )


def _fields(totals: Totals, dollars: Callable[[int], object] = usd) -> dict[str, Any]:
    return {
        "totalSpent": totals.tokens_spent,
        "totalSaved": totals.tokens_saved,
        "tokensWithoutRunic": totals.tokens_spent + totals.tokens_saved,
        "savingsPercent": savings_share(totals),
        "hits": totals.hits,
        "misses": totals.misses,
        "costSpentUsd": dollars(totals.spent_nano_usd),
        "costSavedUsd": dollars(totals.saved_nano_usd),
        "unknownUsage": totals.unknown_usage,
        "unknownCost": totals.unknown_cost,
        "upstreamMsSpent": totals.upstream_ms_spent,
        "upstreamMsSaved": totals.upstream_ms_saved,
        "inputsReused": totals.inputs_reused,
        "apportionedTokensSaved": totals.apportioned_tokens_saved,
        "apportionedCostSavedUsd": dollars(totals.apportioned_saved_nano_usd),
    }


FIELDS = tuple(_fields(Totals()))


def parse_field(text: str) -> str:
    """A field's name, in any letter case. Raises ValueError."""
    for name in FIELDS:
        if name.lower() == text.strip().lower():
            return name
    raise ValueError(f"it must be one of {', '.join(FIELDS)}")


@dataclass(frozen=True, slots=True)
class Summary:
    """The totals of some events. `sort` and `limit` choose among the groups, and leave the whole as it is."""

    grouped: Grouped
    by: Grouping | None = None
    sort: str | None = None
    limit: int | None = None

    def total(self) -> Totals:
        return Totals.sum(self.grouped.values())

    def groups(self) -> list[tuple[str | None, Totals]]:
        """Largest first if sorted, and else in order of key, with the group that has none last."""
        groups = [(self._name(key), totals) for key, totals in self.grouped.items()] if self.by else []
        groups.sort(key=lambda group: (group[0] is None, group[0]))
        if sort := self.sort:
            groups.sort(key=lambda group: -_fields(group[1])[sort])
        return groups[: self.limit]

    def _name(self, key: GroupKey) -> str | None:
        return format_moment(key)[: _KEY_LENGTHS.get(self.by)] if isinstance(key, int) else key

    def json(self) -> dict[str, Any]:
        groups = {"groups": [{"key": key} | _fields(totals) for key, totals in self.groups()]}
        return _fields(self.total()) | (groups if self.by else {})

    def csv(self) -> bytes:
        """A row for each group, and none for the whole, so that a column adds up. Without groups, one row."""
        if self.by is None:
            return csv_of([FIELDS, _fields(self.total(), format_usd).values()])
        rows = [(key, *_fields(totals, format_usd).values()) for key, totals in self.groups()]
        return csv_of([(self.by.value, *FIELDS), *rows])
