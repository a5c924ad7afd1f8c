"""Writes and reads an event as a row. Its labels are kept once, in `labels`, so a hit's row is only numbers.

A settlement's row has its label's id negated, which keeps its sums apart in the roll-ups.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from storage.records import Event, Labels, Outcome, Share, Usage
from storage.sql.database import Database, Row, Statement, decode, encode
from storage.sql.removals import announce_entries
from storage.sql.selection import select_entry_ids

UNKNOWN_USAGE = 1
UNKNOWN_COST = 2
LISTED_PATH_BYTES = 256
"""How much of a job's path is listed. PostgreSQL indexes no long value."""


class EventRow(NamedTuple):
    """The columns of `events` that are written. A row may end at `miss` or `reason`: the rest is NULL."""

    id: bytes
    ts: int
    label: int
    tokens: int
    cost: int
    upstream_ms: int
    unknown: int
    miss: bytes | None
    outcome: str | None
    signature: bytes | None
    generation_id: str | None
    reason: str | None
    judged: str | None
    inputs_reused: int | None
    apportioned_tokens: int | None
    apportioned_cost: int | None
    renamed: int | None
    job: bytes | None
    list_price: int | None
    masked: int | None


EVENT_COLUMNS = EventRow._fields
_NO_EXTRAS = (None,) * len(EVENT_COLUMNS[EVENT_COLUMNS.index("judged") :])


class Listing(NamedTuple):
    """A table that finds the few misses of some kind. Making an index instead would read the whole log."""

    table: str
    key: str
    condition: str

    @property
    def rows(self) -> str:
        return f"SELECT {self.key}, seq FROM events WHERE outcome IS NOT NULL AND {self.condition}"

    def insert(self, event: Event) -> Statement:
        return f"INSERT INTO {self.table} {self.rows} AND id = ? ON CONFLICT DO NOTHING", (event.id,)


SETTLEMENTS = Listing("settlements", "miss", f"outcome = '{Outcome.SETTLED}'")
JUDGEMENTS = Listing("judgements", "judged", "judged IS NOT NULL")
JOBS = Listing("jobs", f"substr(job, 1, {LISTED_PATH_BYTES})", "job IS NOT NULL")
LISTINGS = (SETTLEMENTS, JUDGEMENTS, JOBS)

_SETTLE = f"""
    INSERT INTO events (
        seq, id, ts, label, tokens, cost, upstream_ms, unknown, miss, outcome, signature, generation_id,
        first_outcome, list_price)
    SELECT (SELECT MAX(seq) + 1 FROM events), ?, m.ts, -m.label, ?, ?, 0, ?, m.id, '{Outcome.SETTLED}',
           m.signature, ?, m.outcome, m.list_price * 0
    FROM events m WHERE m.id = ? AND m.outcome IS NOT NULL AND m.label > 0
    AND NOT EXISTS (SELECT 1 FROM settlements WHERE miss = m.id)"""


def label_columns(table: str) -> str:
    return ", ".join(f"{table}.{name}" for name in Labels._fields)


def join_settlement(miss: str) -> str:
    """Join a miss to its settlement, called `s`."""
    return f"LEFT JOIN settlements x ON x.miss = {miss}.id LEFT JOIN events s ON s.seq = x.seq"


def settled_columns(miss: str) -> dict[str, str]:
    """Give the SQL for a miss's numbers with its settlement's added, by column. It needs that join."""
    return {
        "tokens": f"{miss}.tokens + COALESCE(s.tokens, 0)",
        "cost": f"{miss}.cost + COALESCE(s.cost, 0)",
        "unknown": f"{miss}.unknown & COALESCE(s.unknown, {miss}.unknown)",
    }


def read_usage(tokens: int, cost: int, unknown: int, list_price: int | None) -> Usage:
    tokens_known, cost_known = not unknown & UNKNOWN_USAGE, not unknown & UNKNOWN_COST
    return Usage(tokens, cost, tokens_known, cost_known, list_price or 0, list_price is not None)


def select(*, settled: bool = False) -> str:
    """Select events, called `e`, and their labels, `l`, for `read_event`. The query ends within its WHERE.

    With `settled`, a miss's numbers include those of its settlement.
    """
    computed = {name: f"COALESCE(e.{name}, m.{name})" for name in ("signature", "generation_id")}
    computed |= settled_columns("e") if settled else {}
    return f"""
        SELECT e.seq, {", ".join(computed.get(name, f"e.{name}") for name in EVENT_COLUMNS)},
               {label_columns("l")}
        FROM events e CROSS JOIN labels l
        LEFT JOIN events m ON m.id = e.miss AND m.outcome IS NOT NULL AND e.outcome IS NULL
        {join_settlement("e") if settled else ""}
        WHERE l.id = ABS(e.label)"""


def read_event(selected: Row) -> Event:
    labels_at = 1 + len(EVENT_COLUMNS)
    row = EventRow._make(selected[1:labels_at])
    return Event(
        id=row.id,
        timestamp_ms=row.ts,
        signature=row.signature.hex() if row.signature else "",
        labels=Labels._make(selected[labels_at:]),
        usage=read_usage(row.tokens, row.cost, row.unknown, row.list_price),
        upstream_ms=row.upstream_ms,
        miss_id=row.miss,
        outcome=Outcome(row.outcome) if row.outcome else None,
        generation_id=row.generation_id,
        reason=row.reason,
        judged=Outcome(row.judged) if row.judged else None,
        inputs_reused=row.inputs_reused or 0,
        apportioned=Share(row.apportioned_tokens or 0, row.apportioned_cost or 0),
        renamed=bool(row.renamed),
        masked=bool(row.masked),
        job=None if row.job is None else decode(row.job),
    )


def _unknown_flags(usage: Usage) -> int:
    return (0 if usage.tokens_known else UNKNOWN_USAGE) | (0 if usage.cost_known else UNKNOWN_COST)


def _make_row(event: Event, label: int, signatures: Mapping[bytes | None, str]) -> Row:
    """Make an event's row. A hit leaves out a signature that is its miss's, as `signatures` has those."""
    usage, share = event.usage, event.apportioned
    numbers = (usage.tokens, usage.cost_nano_usd, event.upstream_ms, _unknown_flags(usage))
    row: Row = (event.id, event.timestamp_ms, label, *numbers, event.miss_id)
    extras = (
        event.judged and event.judged.value,
        event.inputs_reused or None,
        share.tokens or None,
        share.cost_nano_usd or None,
        1 if event.renamed else None,
        None if event.job is None else encode(event.job),
        usage.list_price_nano_usd if usage.list_price_known else None,
        1 if event.masked else None,
    )
    if signatures.get(event.miss_id) == event.signature:
        return row if extras == _NO_EXTRAS else (*row, None, None, None, None, *extras)
    outcome = event.outcome and event.outcome.value
    row = (*row, outcome, bytes.fromhex(event.signature), event.generation_id, event.reason)
    return row if extras == _NO_EXTRAS else (*row, *extras)


def _settle(event: Event) -> list[Statement]:
    usage, (entries, args) = event.usage, select_entry_ids([event.miss_id or b""])
    return [
        (_SETTLE, (event.id, *usage[:2], _unknown_flags(usage), event.generation_id, event.miss_id)),
        SETTLEMENTS.insert(event),
        *announce_entries(f"id IN ({entries})", [args]),
    ]


def insert_events(
    database: Database,
    events: Sequence[Event],
    label_ids: Mapping[Labels, int],
    signatures: Mapping[bytes | None, str],
) -> list[Statement]:
    """Add events in order, and list those that a `Listing` is for."""
    statements: list[Statement] = []
    listed: list[Statement] = []
    rows: list[Row] = []
    for event in events:
        if event.outcome is Outcome.SETTLED:
            statements += [*database.insert_events(rows), *_settle(event)]
            rows = []
            continue
        rows.append(_make_row(event, label_ids[event.labels], signatures))
        if event.judged is not None:
            listed.append(JUDGEMENTS.insert(event))
        if event.job is not None:
            listed.append(JOBS.insert(event))
    return [*statements, *database.insert_events(rows), *listed]
