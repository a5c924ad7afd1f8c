"""The run log. A step's row holds no prompt or answer: `step_entries` links it to the entries that do."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from storage.records import ALL, Entry, Filter, Labels, Run, Step, Totals
from storage.sql import entry_rows, event_rows, totals
from storage.sql.database import Database, Row, Statement, decode, encode, slices
from storage.sql.selection import all_of, join_sql, match_labels, match_range, match_signatures, match_values

IDS_PER_STATEMENT = 1000

_SAVE = """
    INSERT INTO runs (id, name, started_ms, command, options, exit_status, ended_ms)
    VALUES (?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (id) DO UPDATE SET
        name = excluded.name, started_ms = excluded.started_ms,
        command = CASE WHEN runs.command IS NOT NULL THEN excluded.command END,
        options = excluded.options, exit_status = excluded.exit_status, ended_ms = excluded.ended_ms"""
_CREATE = "INSERT INTO runs (id, name, started_ms) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
# SQLite indexes no hit's id, so the event is found by its time, from the newest of that millisecond.
_ADD_STEP = """
    INSERT INTO steps (
        id, run_id, number, event, ts, label, signature, status, sample, form, result, broken, sources,
        differences)
    VALUES (
        ?, ?, COALESCE(?, (SELECT COALESCE(MAX(number), 0) + 1 FROM steps WHERE run_id = ?)),
        (SELECT seq FROM events WHERE ts BETWEEN ? AND ? AND id = ? ORDER BY ts DESC LIMIT 1),
        ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT DO NOTHING"""
# One more source than it has links makes a step read as erased.
_ERASE_DIFFERENCES = (
    "UPDATE steps SET differences = NULL, sources = sources + 1 WHERE differences IS NOT NULL"
)
_ERASE_COMMANDS = "UPDATE runs SET command = NULL WHERE command IS NOT NULL"
_HAD_TEXT = "(SELECT 1 FROM steps s WHERE s.run_id = runs.id AND sources > 0 LIMIT 1) IS NOT NULL"
_HAS_NO_TEXT = """
    (SELECT 1 FROM steps s CROSS JOIN step_entries x WHERE s.run_id = runs.id AND x.step = s.id LIMIT 1)
    IS NULL"""


class _StepRow(NamedTuple):
    id: bytes
    ts: int
    signature: bytes
    status: int
    number: int
    sample: int
    form: str
    result: str
    broken: int
    event: int | None
    sources: int
    differences: bytes | None


def insert_steps(steps: Sequence[Step], label_ids: Mapping[Labels, int]) -> list[Statement]:
    """Add steps, after their events, and the runs that they are the first of."""
    firsts = {step.labels.run_id: step for step in reversed(steps)}
    statements: list[Statement] = [
        (_CREATE, (run_id, step.labels.run or run_id, step.timestamp_ms))
        for run_id, step in sorted(firsts.items(), key=lambda first: first[1].timestamp_ms)
    ]
    for step in steps:
        run_id, event = step.labels.run_id, step.event
        args = (
            *(step.id, run_id, step.number or None, run_id),
            *((event.timestamp_ms, event.timestamp_ms, event.id) if event else (None, None, None)),
            *(step.timestamp_ms, label_ids[step.labels], bytes.fromhex(step.signature), step.status),
            *(step.sample, step.form, step.result, int(step.broken), len(step.sources) + step.erased),
            encode(step.differences) or None,
        )
        statements.append((_ADD_STEP, args))
    return statements


def erase_own_text(where: Filter) -> list[Statement]:
    """Erase the text that steps and runs hold themselves, after a delete of entries."""
    chosen = [match_values("id", some) for some in slices(list(where.step_ids), IDS_PER_STATEMENT)]
    if not where.picks_entries:
        labels = all_of([("l.run_id IS NOT NULL", []), *match_labels("l", where)])
        in_runs = join_sql("label IN (SELECT id FROM labels l WHERE", labels, ")")
        within = match_range("ts", where.since_ms, where.until_ms)
        chosen.append(all_of([in_runs, *match_signatures("steps", where), within]))
    in_span = match_range("started_ms", where.since_ms, where.until_ms) if where.is_time_span else "FALSE"
    commands = [match_values("id", some) for some in slices(list(where.command_ids), IDS_PER_STATEMENT)]
    commands.append(join_sql(f"({_HAD_TEXT} OR", in_span, f") AND {_HAS_NO_TEXT}"))
    return [
        *(join_sql(_ERASE_COMMANDS, "AND", condition) for condition in commands),
        *(join_sql(_ERASE_DIFFERENCES, "AND", condition) for condition in chosen),
    ]


class SqlRunLog:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def save(self, run: Run) -> None:
        command = json.dumps(run.command)  # Not orjson, which refuses an argument that is not UTF-8.
        await self._database.write(
            (_SAVE, (run.id, run.name, run.started_ms, command, run.options, run.exit_status, run.ended_ms))
        )

    async def page(
        self, where: Filter, *, limit: int, before: int | None = None, command: Sequence[str] | None = None
    ) -> list[Run]:
        own = replace(where, run=None, run_id=None)
        labels, label_args = all_of(match_labels("l", own))
        steps = f"FROM labels l CROSS JOIN steps s WHERE l.run_id = r.id AND s.label = l.id AND {labels}"
        matches, args = all_of(
            [
                ("r.name = ?", [where.run]),
                ("r.id = ?", [where.run_id]),
                ("r.seq < ?", [before]),
                ("COALESCE(r.command, '[]') = ?", [None if command is None else json.dumps(list(command))]),
                (f"(SELECT 1 {steps} LIMIT 1) IS NOT NULL" if label_args else "TRUE", label_args),
            ]
        )
        query = f"""
            SELECT id, name, started_ms, command, options, exit_status, ended_ms, seq,
                   (SELECT COUNT(*) {steps})
            FROM runs r WHERE {matches} ORDER BY seq DESC LIMIT ?"""
        (rows,) = await self._database.read((query, [*label_args, *args, limit]))
        sums = await self._database.read(
            *(totals.select_by_run(own, ids) for ids in slices([row[0] for row in rows], IDS_PER_STATEMENT))
        )
        by_run = await totals.read_groups((row for some in sums for row in some), None)
        runs = [
            Run(id_, name, started_ms, tuple(json.loads(command or "[]")), *rest)
            for id_, name, started_ms, command, *rest in rows
        ]
        return [replace(run, totals=by_run.get(run.id, Totals())) for run in runs]

    async def steps(
        self,
        run_id: str,
        where: Filter = ALL,
        *,
        limit: int,
        after: int = 0,
        bodies: bool = False,
        params_text: bool = False,
    ) -> list[Step]:
        page = join_sql(
            "FROM steps s CROSS JOIN labels l WHERE l.id = s.label AND",
            all_of([("s.run_id = ? AND s.number > ?", [run_id, after]), *match_labels("l", where)]),
            ("ORDER BY s.number LIMIT ?", [limit]),
        )
        columns = ", ".join(f"s.{name}" for name in _StepRow._fields)
        rows, event_page, links = await self._database.read(
            join_sql(f"SELECT {columns}, {event_rows.label_columns('l')}", page),
            join_sql(event_rows.select(settled=True), "AND e.seq IN (SELECT s.event", page, ")"),
            join_sql("SELECT step, place, entry FROM step_entries WHERE step IN (SELECT s.id", page, ")"),
        )
        events = {row[0]: event_rows.read_event(row) for row in event_page}
        entries = await self._entries(links, bodies=bodies, params=params_text)

        def read(row: _StepRow, labels: Labels) -> Step:
            return Step(
                *(row.id, row.ts, labels, row.signature.hex(), row.status, row.number, row.sample, row.form),
                result=row.result,
                broken=bool(row.broken),
                event=events.get(row.event),
                entries=tuple(entries[row.id]),
                differences=decode(row.differences or b""),
                erased=len(entries[row.id]) < row.sources,
            )

        width = len(_StepRow._fields)
        return [read(_StepRow._make(row[:width]), Labels._make(row[width:])) for row in rows]

    async def _entries(self, links: Sequence[Row], *, bodies: bool, params: bool) -> dict[bytes, list[Entry]]:
        """Read the entries of each step, in order, from rows of a step, a place and an entry."""
        found: dict[int, Entry] = {}
        for some in slices(sorted({position for _, _, position in links}), IDS_PER_STATEMENT):
            read = await entry_rows.read_at(self._database, some, bodies=bodies, params=params)
            found |= {position: entry for position, entry, _ in read if entry}
        by_step = defaultdict(list)
        for step_id, _, position in sorted(links, key=lambda link: link[1]):
            if position in found:
                by_step[step_id].append(found[position])
        return by_step
