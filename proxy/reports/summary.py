"""Writes totals, whole and in groups: as JSON, as CSV for programs, and as a report for people."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from proxy.reports.fields import TOTAL_FIELDS, Field, cells_of, csv_of, json_of, share_saved
from proxy.util.offload import offload_if_large
from proxy.util.units import counted, format_moment, now_ms, show_usd
from storage.interfaces import Store
from storage.months import month_of
from storage.records import DAY_MS, Filter, Grouping, GroupKey, Totals

Grouped = dict[GroupKey, Totals]

GROUP_BYTES = 600
"""About how much text one group makes."""
COLUMNS = [field for field in TOTAL_FIELDS if field.column]
REPORT_GROUPINGS = tuple(map(Grouping, ("team", "caller", "upstream", "model", "intent", "outcome", "day")))

_KEY_LENGTHS: dict[Grouping | None, int] = {Grouping.MONTH: len("2026-01"), Grouping.DAY: len("2026-01-31")}


def footnotes(totals: Totals) -> Iterator[str]:
    """Say in sentences what a table of reported figures leaves out."""
    if totals.unknown_usage or totals.unpriced:
        lacking = "cost" if totals.unpriced == totals.unknown_cost else "cost or list price"
        yield (
            f"Misses with no final token count: {totals.unknown_usage:,}. "
            f"With no {lacking}: {totals.unpriced:,}. What was not reported counts as 0."
        )
    if totals.unpriced_hits:
        yield f"The dollars saved are too low: {counted(totals.unpriced_hits, 'hit')} had no known cost."
    if totals.list_price_spent_nano_usd or totals.list_price_saved_nano_usd:
        yield "A list price is reported tokens at published prices, for calls with no reported cost."
    if totals.inputs_reused:
        dollars = totals.apportioned_saved_nano_usd
        yield (
            f"Reused {counted(totals.inputs_reused, 'embedding input')}. Apportioned by length, and in no "
            f"other figure, that saved {counted(totals.apportioned_tokens_saved, 'token')}"
            + (f" and {show_usd(dollars)}." if dollars else ".")
        )


def parse_field(text: str) -> Field:
    """Find a summary's field by its name, in any letter case. Raises ValueError."""
    for field in TOTAL_FIELDS:
        if field.name.lower() == text.strip().lower():
            return field
    raise ValueError(f"it must be one of {', '.join(field.name for field in TOTAL_FIELDS)}")


@dataclass(frozen=True, slots=True)
class Summary:
    """The totals of some events. `sort` and `limit` choose among the groups, and leave the whole as it is."""

    grouped: Grouped
    by: Grouping | None = None
    sort: Field | None = None
    limit: int | None = None

    def total(self) -> Totals:
        return Totals.sum(self.grouped.values())

    def groups(self) -> list[tuple[str | None, Totals]]:
        """List the groups: largest first if sorted, else in order of key, with the one that has none last."""
        groups = [(self._name(key), totals) for key, totals in self.grouped.items()] if self.by else []
        groups.sort(key=lambda group: (group[0] is None, group[0]))
        if sort := self.sort:
            groups.sort(key=lambda group: -sort.read(group[1]))
        return groups[: self.limit]

    def _name(self, key: GroupKey) -> str | None:
        return format_moment(key)[: _KEY_LENGTHS.get(self.by)] if isinstance(key, int) else key

    def json(self) -> dict[str, Any]:
        groups = {"groups": [{"key": key} | json_of(TOTAL_FIELDS, totals) for key, totals in self.groups()]}
        return json_of(TOTAL_FIELDS, self.total()) | (groups if self.by else {})

    def csv(self) -> bytes:
        """Write a row for each group, and none for the whole, so columns add up. With no groups, one row."""
        names = [field.name for field in TOTAL_FIELDS]
        if self.by is None:
            return csv_of([names, cells_of(TOTAL_FIELDS, self.total())])
        rows = [(key, *cells_of(TOTAL_FIELDS, totals)) for key, totals in self.groups()]
        return csv_of([(self.by.value, *names), *rows])


def period_name(where: Filter) -> str:
    """Name a filter's span of time for a file: `2026-11` for a whole month, else its first and last day."""
    since, until = where.since_ms, now_ms() if where.until_ms is None else where.until_ms
    if since is not None and since == month_of(until - 1) and until == month_of(until):
        return format_moment(since)[: _KEY_LENGTHS[Grouping.MONTH]]

    def name(time_ms: int, *, is_end: bool) -> str:
        if time_ms % DAY_MS:
            return format_moment(time_ms)[: len("2026-01-31T09:00")].replace(":", "") + "Z"
        return format_moment(time_ms - is_end)[: _KEY_LENGTHS[Grouping.DAY]]

    return f"{'start' if since is None else name(since, is_end=False)}-to-{name(until, is_end=True)}"


def _percent_saved(saved: int, spent: int) -> str | None:
    return f"{100 * share_saved(saved, spent):.1f}" if saved or spent else None


def _write_report(where: Filter, summaries: list[Summary]) -> bytes:
    period = [
        None if time_ms is None else format_moment(time_ms) for time_ms in (where.since_ms, where.until_ms)
    ]
    filters = ", ".join(f"{name} {value}" for name, value in where.labels().items() if name != "scope")

    def row(breakdown: str, name: str | None, totals: Totals) -> list[object]:
        shares = (
            _percent_saved(totals.saved_nano_usd, totals.spent_nano_usd),
            _percent_saved(totals.tokens_saved, totals.tokens_spent),
        )
        return [breakdown, name, *shares, *cells_of(COLUMNS, totals), *period, filters]

    heading = ["breakdown", "name", "percent_of_usd_saved", "percent_of_tokens_saved"]
    rows: list[Iterable[object]] = [
        [*heading, *(field.column for field in COLUMNS), "from_utc", "before_utc", "filters"],
        row("total", "all calls", summaries[0].total()),
    ]
    for summary in summaries:
        if any(key is not None for key in summary.grouped):
            absent = "(hits)" if summary.by is Grouping.OUTCOME else "(none)"
            rows += [row(f"by {summary.by}", key or absent, totals) for key, totals in summary.groups()]
    return csv_of(rows)


async def report_csv(store: Store, where: Filter, groupings: Iterable[Grouping]) -> tuple[str, bytes]:
    """Return the name and text of a spreadsheet: a row of totals, then breakdowns that each add up to it."""
    name = f"runic-report-{period_name(where)}.csv"
    where = replace(where, until_ms=where.until_ms or now_ms() + 1)  # Calls that end meanwhile are in no row.
    summaries = [Summary(await store.ledger.totals(where, by), by) for by in groupings]
    size = GROUP_BYTES * sum(len(summary.grouped) for summary in summaries)
    return name, await offload_if_large(size, _write_report, where, summaries)
