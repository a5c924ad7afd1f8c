"""Totals, from the roll-ups as far as they can answer, and from the log for the rest."""

from collections.abc import Iterable, Sequence

from storage.months import month_of
from storage.pacing import paced
from storage.records import (
    BUCKET_MS,
    DAY_MS,
    NANO_PER_USD,
    Filter,
    Grouping,
    GroupKey,
    Totals,
    team_of,
)
from storage.sql.database import Row, Statement, marks
from storage.sql.rollups import (
    ALL_TIME,
    FAMILY_DAYS,
    FAMILY_HOURS,
    LABEL_DAYS,
    LOG,
    MARK,
    MEASURES,
    SUMS,
    Grain,
    cover,
)
from storage.sql.selection import Condition, all_of, between, labelled, of_events

_BUCKET_MS = BUCKET_MS | {Grouping.MONTH: DAY_MS}
_HITS, _MISSES, _SETTLEMENTS = range(3)
_KIND = f"CASE WHEN outcome = '' THEN {_HITS} WHEN label > 0 THEN {_MISSES} ELSE {_SETTLEMENTS} END"


def _grains(where: Filter, by: Grouping | None) -> list[Grain]:
    """The roll-ups that can answer, coarsest first."""
    if of_events(where):
        return []
    if where.since_ms is None and where.until_ms is None and by not in _BUCKET_MS:
        return [ALL_TIME]
    if where.session is None and by is not Grouping.SESSION:
        return [FAMILY_HOURS] if by is Grouping.HOUR else [FAMILY_DAYS, FAMILY_HOURS]
    return [] if by is Grouping.HOUR else [LABEL_DAYS]


def _sources(where: Filter, by: Grouping | None) -> list[Condition]:
    """Queries whose rows between them count each event in the time range once."""
    spans = cover(_grains(where, by), where.since_ms, where.until_ms)
    sources: list[Condition] = []
    for grain, start, end in spans:
        if grain:
            within, args = between("bucket", start, end)
            rows = f"SELECT bucket, label, outcome, {MEASURES} FROM rollups WHERE grain = {grain.code}"
            sources.append((f"{rows} AND {within}", args))
        else:
            matches, args = all_of([between("ts", start, end), *of_events(where)])
            sources.append((f"{LOG} WHERE {matches}", args))
    if rolled := [span for span in spans if span.grain]:
        # `+ 0` keeps the planner off the time index: the few events past the mark are found by position.
        within, args = between("ts + 0", rolled[0].start_ms, rolled[-1].end_ms)
        sources.append((f"{LOG} WHERE seq > {MARK} AND {within}", args))
    return sources


def query(where: Filter, by: Grouping | None) -> Statement:
    if by is None:
        key = "''"
    elif by in _BUCKET_MS:
        key = f"bucket - bucket % {_BUCKET_MS[by]}"
    else:
        key = {Grouping.TEAM: "scope", Grouping.UPSTREAM: "'default'", Grouping.RUN: "''"}.get(by, by.value)
    sources = _sources(where, by)
    labels, label_args = all_of(labelled("labels", where))
    return (
        f"SELECT {key}, {_KIND}, {SUMS} FROM ({' UNION ALL '.join(sql for sql, _ in sources)}) sources "
        f"CROSS JOIN labels WHERE labels.id = ABS(label) AND {labels} GROUP BY 1, 2",
        [arg for _, args in sources for arg in args] + label_args,
    )


def query_of_ids(ids: Sequence[bytes]) -> Statement:
    return f"SELECT '', {_KIND}, {SUMS} FROM ({LOG} WHERE id IN ({marks(len(ids))})) log GROUP BY 2", ids


def of_row(row: Row) -> Totals:
    _, kind, events, tokens, dollars, nanos, unknown_usage, unknown_cost, upstream_ms = row[:9]
    inputs_reused, apportioned_tokens, apportioned_dollars, apportioned_nanos = row[9:]
    cost = dollars * NANO_PER_USD + nanos
    if kind == _SETTLEMENTS:  # Each of its numbers that is known is one that its miss lacked.
        return Totals(
            settlements=events,
            tokens_spent=tokens,
            spent_nano_usd=cost,
            unknown_usage=unknown_usage - events,
            unknown_cost=unknown_cost - events,
        )
    reuse = {
        "inputs_reused": inputs_reused,
        "apportioned_tokens_saved": apportioned_tokens,
        "apportioned_saved_nano_usd": apportioned_dollars * NANO_PER_USD + apportioned_nanos,
    }
    if kind == _HITS:
        return Totals(
            hits=events, tokens_saved=tokens, saved_nano_usd=cost, upstream_ms_saved=upstream_ms, **reuse
        )
    return Totals(
        misses=events,
        tokens_spent=tokens,
        spent_nano_usd=cost,
        unknown_usage=unknown_usage,
        unknown_cost=unknown_cost,
        upstream_ms_spent=upstream_ms,
        **reuse,
    )


async def read(rows: Iterable[Row], by: Grouping | None) -> dict[GroupKey, Totals]:
    totals: dict[GroupKey, Totals] = {}

    def add(row: Row) -> None:
        key = None if row[0] == "" else row[0]
        if by is Grouping.MONTH:
            key = month_of(row[0])
        elif by is Grouping.TEAM:
            key = team_of(row[0])
        totals[key] = totals[key] + of_row(row) if key in totals else of_row(row)

    await paced(add, rows)
    return totals
