"""Keeps sums of the ledger by day, by hour and for all time, so that a summary need not scan it.

Appending touches none of them. `FOLD` adds events later, in bulk, and moves the mark in `folded`; a query
reads roll-ups up to the mark and the log beyond it, so its result is the same before and after a fold.

There are four grains: all time and days for each label, and days and hours for each family. A family is the
labels that differ in session and run alone; hours for each label would have nearly as many rows as the log.

A settlement's sums keep its negated label, and take the outcome of the miss that it completes.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from storage.records import DAY_MS, HOUR_MS, NANO_PER_USD, Sums
from storage.sql.database import Statement
from storage.sql.event_rows import UNKNOWN_COST, UNKNOWN_USAGE

FOLD_EVENTS = 20_000
MARK = "(SELECT rollups FROM folded)"


class Grain(NamedTuple):
    code: int
    """Part of the stored format."""
    bucket_ms: int


ALL_TIME = Grain(0, 0)
LABEL_DAYS = Grain(1, DAY_MS)
FAMILY_DAYS = Grain(2, DAY_MS)
FAMILY_HOURS = Grain(3, HOUR_MS)

_MONEY = {"cost": "", "apportioned_cost": "apportioned_", "list_price": "list_price_"}
"""Each is summed as dollars and nanos, in columns with this prefix, so that no sum passes 64 bits."""
_COMPUTED = {
    "events": "1",
    "unknown_usage": f"(unknown & {UNKNOWN_USAGE}) / {UNKNOWN_USAGE}",
    "unknown_cost": f"(unknown & {UNKNOWN_COST}) / {UNKNOWN_COST}",
    "priced": f"""CASE WHEN list_price IS NOT NULL AND (unknown & {UNKNOWN_COST} = 0) = (label < 0)
                  THEN 1 ELSE 0 END""",
}
OF_AN_EVENT = {
    **{name: _COMPUTED.get(name, f"COALESCE({name}, 0)") for name in Sums._fields if name not in _MONEY},
    **{f"{prefix}dollars": f"COALESCE({name} / {NANO_PER_USD}, 0)" for name, prefix in _MONEY.items()},
    **{f"{prefix}nanos": f"COALESCE({name} % {NANO_PER_USD}, 0)" for name, prefix in _MONEY.items()},
}
"""What one event adds to each column of the roll-ups."""
MEASURES = ", ".join(OF_AN_EVENT)
SUMS = ", ".join(f"CAST(SUM({name}) AS BIGINT) AS {name}" for name in OF_AN_EVENT)
LOG = (
    "SELECT ts AS bucket, label, COALESCE(first_outcome, outcome, '') AS outcome, "
    + ", ".join(f"{value} AS {name}" for name, value in OF_AN_EVENT.items())
    + " FROM events e"
)
STORED_ROLLUPS = f"SELECT grain, bucket, label, outcome, {MEASURES} FROM rollups"


def read_sums(values: Sequence[int]) -> Sums:
    """Read the columns of `SUMS`."""
    sums = dict(zip(OF_AN_EVENT, values, strict=True))
    for name, prefix in _MONEY.items():
        sums[name] = sums.pop(f"{prefix}dollars") * NANO_PER_USD + sums.pop(f"{prefix}nanos")
    return Sums(**sums)


def select_rollups(events: str) -> str:
    """Select the roll-up rows that the events matching a condition add up to."""
    day = f"hour - hour % {DAY_MS}"
    # The family comes from a subquery: a join that was planned for few labels would scan them for each row.
    return f"""
        WITH hours AS MATERIALIZED (
            SELECT bucket - bucket % {HOUR_MS} AS hour, label, outcome, {SUMS}
            FROM ({LOG} WHERE {events}) e GROUP BY 1, 2, 3),
        families AS MATERIALIZED (
            SELECT hour, label / ABS(label) * (SELECT family FROM labels WHERE id = ABS(label)) AS family,
                   outcome, {SUMS}
            FROM hours GROUP BY 1, 2, 3)
        SELECT {ALL_TIME.code} AS grain, 0 AS bucket, label, outcome, {SUMS} FROM hours GROUP BY 3, 4
        UNION ALL
        SELECT {LABEL_DAYS.code}, {day}, label, outcome, {SUMS} FROM hours GROUP BY 2, 3, 4
        UNION ALL
        SELECT {FAMILY_DAYS.code}, {day}, family, outcome, {SUMS} FROM families GROUP BY 2, 3, 4
        UNION ALL
        SELECT {FAMILY_HOURS.code}, hour, family, outcome, {MEASURES} FROM families"""


def select_hit_counts(events: str) -> str:
    hits = "miss IS NOT NULL AND outcome IS NULL"
    return f"SELECT miss, COUNT(*) AS hits FROM events WHERE {hits} AND {events} GROUP BY miss"


def next_events(mark: str) -> str:
    """Make the condition on the events that the next fold adds, beyond the mark with this name."""
    return f"seq > (SELECT {mark} FROM folded) AND seq <= (SELECT {mark} FROM folded) + {FOLD_EVENTS}"


def add_to_sums(table: str, key: str, sums: Collection[str], rows: str) -> Statement:
    """Add selected rows, which have the key's columns and then the sums, to those of a table."""
    added = ", ".join(f"{name} = {table}.{name} + excluded.{name}" for name in sums)
    insert = f"INSERT INTO {table} ({key}, {', '.join(sums)}) SELECT * FROM ({rows}) fresh WHERE TRUE"
    return f"{insert} ON CONFLICT ({key}) DO UPDATE SET {added}", ()


def move_mark(mark: str) -> Statement:
    reached = f"SELECT MAX(seq) FROM events WHERE {next_events(mark)}"
    return f"UPDATE folded SET {mark} = COALESCE(({reached}), {mark})", ()


FOLD = (
    add_to_sums(
        "rollups", "grain, bucket, label, outcome", OF_AN_EVENT, select_rollups(next_events("rollups"))
    ),
    add_to_sums("repeats", "miss", ["hits"], select_hit_counts(next_events("rollups"))),
    move_mark("rollups"),
)
NEWEST = "COALESCE((SELECT MAX(seq) FROM events), 0)"


class Span(NamedTuple):
    grain: Grain | None
    """None: the log itself."""
    start_ms: int | None
    end_ms: int | None


def cover_range(grains: list[Grain], since: int | None, until: int | None) -> list[Span]:
    """Cover a range of time with spans, in order: whole buckets, then finer ones for its ragged ends."""
    if not grains:
        return [Span(None, since, until)]
    grain, *finer = grains
    first = None if since is None else since + -since % grain.bucket_ms
    last = None if until is None else until - until % grain.bucket_ms
    if first is not None and last is not None and first >= last:
        return cover_range(finer, since, until)
    return [
        *(cover_range(finer, since, first) if since != first else []),
        Span(grain, first, last),
        *(cover_range(finer, last, until) if until != last else []),
    ]
