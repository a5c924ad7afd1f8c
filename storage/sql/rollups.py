"""Sums of the log, so that a summary need not scan it.

Appending touches none of them. `FOLD` adds events later, in bulk, and moves the mark in `folded`; a query
reads roll-ups up to the mark and the log beyond it, so its result is the same before and after a fold.

There are four grains: all time and days for each label, and days and hours for each family. A family is the
labels that differ in session alone; hours for each label would have nearly as many rows as the log.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from storage.records import BUCKET_MS, DAY_MS, HOUR_MS, NANO_PER_USD, Filter, Grouping, GroupKey, Totals
from storage.sql.database import UNKNOWN_COST, UNKNOWN_USAGE, Row, Statement, conjunction, marks

FOLD_EVENTS = 20_000
MARK = "(SELECT seq FROM folded)"


class Grain(NamedTuple):
    code: int
    """Part of the stored format."""
    bucket_ms: int


ALL_TIME = Grain(0, 0)
LABEL_DAYS = Grain(1, DAY_MS)
FAMILY_DAYS = Grain(2, DAY_MS)
FAMILY_HOURS = Grain(3, HOUR_MS)

# Cost is summed in two parts, which no number of events can take past 64 bits.
_OF_AN_EVENT = {
    "events": "1",
    "tokens": "tokens",
    "dollars": f"cost / {NANO_PER_USD}",
    "nanos": f"cost % {NANO_PER_USD}",
    "unknown_usage": f"(unknown & {UNKNOWN_USAGE}) / {UNKNOWN_USAGE}",
    "unknown_cost": f"(unknown & {UNKNOWN_COST}) / {UNKNOWN_COST}",
    "upstream_ms": "upstream_ms",
}
_MEASURES = ", ".join(_OF_AN_EVENT)
_SUMS = ", ".join(f"CAST(SUM({name}) AS BIGINT) AS {name}" for name in _OF_AN_EVENT)
_LOG = (
    "SELECT ts AS bucket, label, COALESCE(outcome, '') AS outcome, "
    + ", ".join(f"{value} AS {name}" for name, value in _OF_AN_EVENT.items())
    + " FROM events"
)
STORED_ROLLUPS = f"SELECT grain, bucket, label, outcome, {_MEASURES} FROM rollups"


def rollups_of(events: str) -> str:
    """The roll-up rows that the events matching a condition add up to."""
    day = f"hour - hour % {DAY_MS}"
    # The family comes from a subquery: a join that was planned for few labels would scan them for each row.
    return f"""
        WITH hours AS MATERIALIZED (
            SELECT bucket - bucket % {HOUR_MS} AS hour, label, outcome, {_SUMS}
            FROM ({_LOG} WHERE {events}) e GROUP BY 1, 2, 3),
        families AS MATERIALIZED (
            SELECT hour, (SELECT family FROM labels WHERE labels.id = label) AS family, outcome, {_SUMS}
            FROM hours GROUP BY 1, 2, 3)
        SELECT {ALL_TIME.code} AS grain, 0 AS bucket, label, outcome, {_SUMS} FROM hours GROUP BY 3, 4
        UNION ALL
        SELECT {LABEL_DAYS.code}, {day}, label, outcome, {_SUMS} FROM hours GROUP BY 2, 3, 4
        UNION ALL
        SELECT {FAMILY_DAYS.code}, {day}, family, outcome, {_SUMS} FROM families GROUP BY 2, 3, 4
        UNION ALL
        SELECT {FAMILY_HOURS.code}, hour, family, outcome, {_MEASURES} FROM families"""


def repeats_of(events: str) -> str:
    return f"SELECT miss, COUNT(*) AS hits FROM events WHERE miss IS NOT NULL AND {events} GROUP BY miss"


_NEXT = f"seq > {MARK} AND seq <= {MARK} + {FOLD_EVENTS}"
FOLD: tuple[Statement, ...] = (
    (
        f"INSERT INTO rollups (grain, bucket, label, outcome, {_MEASURES}) "
        f"SELECT * FROM ({rollups_of(_NEXT)}) fresh WHERE TRUE "
        "ON CONFLICT (grain, bucket, label, outcome) DO UPDATE SET "
        + ", ".join(f"{name} = rollups.{name} + excluded.{name}" for name in _OF_AN_EVENT),
        (),
    ),
    (
        f"INSERT INTO repeats (miss, hits) {repeats_of(_NEXT)} "
        "ON CONFLICT (miss) DO UPDATE SET hits = repeats.hits + excluded.hits",
        (),
    ),
    (f"UPDATE folded SET seq = COALESCE((SELECT MAX(seq) FROM events WHERE {_NEXT}), seq)", ()),
)
UNFOLDED = f"SELECT COALESCE((SELECT MAX(seq) FROM events), 0) - {MARK}"


class _Span(NamedTuple):
    grain: Grain | None
    """None: the log itself."""
    start_ms: int | None
    end_ms: int | None


def _grains(where: Filter, by: Grouping | None) -> list[Grain]:
    """The roll-ups that can answer, coarsest first."""
    if where.signature is not None:
        return []
    if where.since_ms is None and where.until_ms is None and by not in BUCKET_MS:
        return [ALL_TIME]
    if where.session is None and by is not Grouping.SESSION:
        return [FAMILY_HOURS] if by is Grouping.HOUR else [FAMILY_DAYS, FAMILY_HOURS]
    return [] if by is Grouping.HOUR else [LABEL_DAYS]


def _between(column: str, start: int | None, end: int | None) -> tuple[str, list[Any]]:
    return conjunction([(f"{column} >= ?", start), (f"{column} < ?", end)])


def _cover(grains: list[Grain], since: int | None, until: int | None) -> list[_Span]:
    """Spans that cover the range once, in order: whole buckets, then finer ones for its ragged ends."""
    if not grains:
        return [_Span(None, since, until)]
    grain, *finer = grains
    first = None if since is None else since + -since % grain.bucket_ms
    last = None if until is None else until - until % grain.bucket_ms
    if first is not None and last is not None and first >= last:
        return _cover(finer, since, until)
    return [
        *(_cover(finer, since, first) if since != first else []),
        _Span(grain, first, last),
        *(_cover(finer, last, until) if until != last else []),
    ]


def _sources(where: Filter, by: Grouping | None) -> list[tuple[str, list[Any]]]:
    """Queries whose rows between them count each event in the time range once."""
    spans = _cover(_grains(where, by), where.since_ms, where.until_ms)
    sources = []
    for grain, start, end in spans:
        within, args = _between("bucket" if grain else "ts", start, end)
        if grain:
            rows = f"SELECT bucket, label, outcome, {_MEASURES} FROM rollups WHERE grain = {grain.code}"
            sources.append((f"{rows} AND {within}", args))
        else:
            signed, more = with_signature("events", where.signature) if where.signature else ("TRUE", [])
            sources.append((f"{_LOG} WHERE {within} AND {signed}", args + more))
    if rolled := [span for span in spans if span.grain]:
        # `+ 0` keeps the planner off the time index: the few events past the mark are found by position.
        within, args = _between("ts + 0", rolled[0].start_ms, rolled[-1].end_ms)
        sources.append((f"{_LOG} WHERE seq > {MARK} AND {within}", args))
    return sources


def with_signature(table: str, signature: str) -> tuple[str, list[Any]]:
    """A hit has no signature of its own, and none comes before its miss."""
    signed = "FROM events s WHERE s.signature = ?"
    return (
        f"{table}.seq >= (SELECT MIN(s.seq + 0) {signed}) "
        f"AND ({table}.signature = ? OR {table}.miss IN (SELECT s.id {signed}))",
        [bytes.fromhex(signature)] * 3,
    )


def totals_query(where: Filter, by: Grouping | None) -> Statement:
    if by is None:
        key = "''"
    elif by in BUCKET_MS:
        key = f"bucket - bucket % {BUCKET_MS[by]}"
    else:
        key = by.value
    sources = _sources(where, by)
    labels, label_args = conjunction((f"{name} = ?", value) for name, value in where.labels().items())
    return (
        f"SELECT {key}, outcome = '', {_SUMS} FROM ({' UNION ALL '.join(sql for sql, _ in sources)}) parts "
        f"CROSS JOIN labels WHERE labels.id = label AND {labels} GROUP BY 1, 2",
        [arg for _, args in sources for arg in args] + label_args,
    )


def totals_of_ids(ids: Sequence[bytes]) -> Statement:
    return f"SELECT '', outcome = '', {_SUMS} FROM ({_LOG} WHERE id IN ({marks(len(ids))})) e GROUP BY 2", ids


def read_totals(rows: Iterable[Row]) -> dict[GroupKey, Totals]:
    totals: dict[GroupKey, Totals] = defaultdict(Totals)
    for key, are_hits, events, tokens, dollars, nanos, unknown_usage, unknown_cost, upstream_ms in rows:
        cost = dollars * NANO_PER_USD + nanos
        totals[None if key == "" else key] += (
            Totals(hits=events, tokens_saved=tokens, saved_nano_usd=cost, upstream_ms_saved=upstream_ms)
            if are_hits
            else Totals(
                misses=events,
                tokens_spent=tokens,
                spent_nano_usd=cost,
                unknown_usage=unknown_usage,
                unknown_cost=unknown_cost,
                upstream_ms_spent=upstream_ms,
            )
        )
    return dict(totals)
