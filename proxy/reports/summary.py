"""Totals."""

from typing import Any

from proxy.util.units import format_moment, usd
from storage.records import Grouping, GroupKey, Totals

Grouped = dict[GroupKey, Totals]


def savings_share(totals: Totals) -> float:
    without = totals.tokens_spent + totals.tokens_saved
    return totals.tokens_saved / without if without else 0


def unknowns(totals: Totals) -> str:
    return (
        f"Misses with no final token count: {totals.unknown_usage:,}. "
        f"With no cost: {totals.unknown_cost:,}. What was not reported counts as 0."
    )


def _fields(totals: Totals) -> dict[str, Any]:
    return {
        "totalSpent": totals.tokens_spent,
        "totalSaved": totals.tokens_saved,
        "tokensWithoutRunic": totals.tokens_spent + totals.tokens_saved,
        "savingsPercent": savings_share(totals),
        "hits": totals.hits,
        "misses": totals.misses,
        "costSpentUsd": usd(totals.spent_nano_usd),
        "costSavedUsd": usd(totals.saved_nano_usd),
        "unknownUsage": totals.unknown_usage,
        "unknownCost": totals.unknown_cost,
        "upstreamMsSpent": totals.upstream_ms_spent,
        "upstreamMsSaved": totals.upstream_ms_saved,
    }


def named_groups(grouped: Grouped, by: Grouping) -> list[tuple[str | None, Totals]]:
    """In order of key, with the group that has none last."""

    def name(key: GroupKey) -> str | None:
        if not isinstance(key, int):
            return key
        return format_moment(key)[:10] if by is Grouping.DAY else format_moment(key)

    groups = [(name(key), totals) for key, totals in grouped.items()]
    return sorted(groups, key=lambda group: (group[0] is None, group[0]))


def summary_json(grouped: Grouped, by: Grouping | None) -> dict[str, Any]:
    summary = _fields(sum(grouped.values(), Totals()))
    if by is not None:
        summary["groups"] = [{"key": key} | _fields(totals) for key, totals in named_groups(grouped, by)]
    return summary
