"""An event as a row. Its text lives once, in `labels`, so that a hit's row is numbers alone.

A settlement's row has its label's id negated. A server of format 1 finds no label for it, and so passes
over what it would count as a miss.
"""

from collections.abc import Sequence
from typing import NamedTuple

from storage.records import NO_SHARE, Event, Labels, Outcome, Share, Usage
from storage.sql.database import UNKNOWN_COST, UNKNOWN_USAGE, Database, Row, Statement
from storage.sql.removals import notices
from storage.sql.rows import label_columns, read_usage, settled_usage, settlement_join
from storage.sql.selection import paid_by

LISTED_PATH_BYTES = 256
"""Of a job's path. PostgreSQL indexes no long value."""


class Listing(NamedTuple):
    """A table that finds the few misses of some kind. An index is made by reading the whole log."""

    table: str
    key: str
    condition: str

    @property
    def rows(self) -> str:
        return f"SELECT {self.key}, seq FROM events WHERE outcome IS NOT NULL AND {self.condition}"

    def addition(self, event: Event) -> Statement:
        return f"INSERT INTO {self.table} {self.rows} AND id = ? ON CONFLICT DO NOTHING", (event.id,)


SETTLEMENTS = Listing("settlements", "miss", f"outcome = '{Outcome.SETTLED}'")
JUDGEMENTS = Listing("judgements", "judged", "judged IS NOT NULL")
JOBS = Listing("jobs", f"substr(job, 1, {LISTED_PATH_BYTES})", "job IS NOT NULL")

_SETTLE = f"""
    INSERT INTO events (
        seq, id, ts, label, tokens, cost, upstream_ms, unknown, miss, outcome, signature, generation_id,
        first_outcome)
    SELECT (SELECT MAX(seq) + 1 FROM events), ?, m.ts, -m.label, ?, ?, 0, ?, m.id, '{Outcome.SETTLED}',
           m.signature, ?, m.outcome
    FROM events m WHERE m.id = ? AND m.outcome IS NOT NULL AND m.label > 0
    AND NOT EXISTS (SELECT 1 FROM settlements WHERE miss = m.id)"""


def select(*, settled: bool = False) -> str:
    """Events, called `e`, with their labels, called `l`. It ends within its WHERE."""
    return f"""
        SELECT e.seq, e.id, e.ts, COALESCE(e.signature, m.signature), e.upstream_ms, e.miss, e.outcome,
               COALESCE(e.generation_id, m.generation_id),
               {settled_usage("e") if settled else "e.tokens, e.cost, e.unknown"}, {label_columns("l")},
               e.reason, e.judged, e.inputs_reused, e.apportioned_tokens, e.apportioned_cost, e.renamed, e.job
        FROM events e CROSS JOIN labels l
        LEFT JOIN events m ON m.id = e.miss AND m.outcome IS NOT NULL AND e.outcome IS NULL
        {settlement_join("e") if settled else ""}
        WHERE l.id = ABS(e.label)"""


def read_event(row: Row) -> Event:
    _, id_, ts, signature, upstream_ms, miss, outcome, generation_id = row[:8]
    reason, judged, inputs_reused, tokens, cost, renamed, job = row[17:]
    return Event(
        id_,
        ts,
        signature.hex() if signature else "",
        Labels(*row[11:17]),
        read_usage(*row[8:11]),
        upstream_ms,
        miss,
        Outcome(outcome) if outcome else None,
        generation_id,
        reason,
        Outcome(judged) if judged else None,
        inputs_reused or 0,
        Share(tokens or 0, cost or 0),
        bool(renamed),
        job=None if job is None else job.decode(errors="surrogatepass"),
    )


def job_path(path: str) -> bytes:
    return path.encode(errors="surrogatepass")


def _unknown(usage: Usage) -> int:
    return (0 if usage.tokens_known else UNKNOWN_USAGE) | (0 if usage.cost_known else UNKNOWN_COST)


def _row(event: Event, label: int) -> Row:
    """It ends where the rest is NULL."""
    usage, outcome, judged = event.usage, event.outcome, event.judged
    row = (event.id, event.timestamp_ms, label, *usage[:2], event.upstream_ms, _unknown(usage), event.miss_id)
    plain = (
        not (judged or event.inputs_reused or event.renamed or event.job) and event.apportioned == NO_SHARE
    )
    if event.miss_id is not None and plain and event.labels.route != "embeddings":
        return row
    longer = (
        *row,
        outcome and outcome.value,
        bytes.fromhex(event.signature),
        event.generation_id,
        event.reason,
    )
    if plain and event.miss_id is None:
        return longer
    path = None if event.job is None else job_path(event.job)
    return (
        *longer,
        judged and judged.value,
        event.inputs_reused,
        *event.apportioned,
        int(event.renamed),
        path,
    )


def _settling(event: Event) -> list[Statement]:
    usage, (entries, args) = event.usage, paid_by([event.miss_id or b""])
    return [
        (_SETTLE, (event.id, *usage[:2], _unknown(usage), event.generation_id, event.miss_id)),
        SETTLEMENTS.addition(event),
        *notices(f"id IN ({entries})", [args]),
    ]


def event_writes(
    database: Database, events: Sequence[Event], label_ids: dict[Labels, int]
) -> list[Statement]:
    """Raises KeyError for labels that have no id."""
    statements: list[Statement] = []
    listed: list[Statement] = []
    rows: list[Row] = []
    for event in events:
        if event.outcome is Outcome.SETTLED:
            statements += [*database.insert_events(rows), *_settling(event)]
            rows = []
            continue
        rows.append(_row(event, label_ids[event.labels]))
        if event.judged is not None:
            listed.append(JUDGEMENTS.addition(event))
        if event.job is not None:
            listed.append(JOBS.addition(event))
    return [*statements, *database.insert_events(rows), *listed]
