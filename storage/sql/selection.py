"""Turns a filter into SQL conditions."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from storage.records import Filter
from storage.sql.database import id_list, placeholders
from storage.sql.schema import KEYED_BY_RULES

Condition = tuple[str, Sequence[Any]]

SIGNATURE_DIGITS = 64
SERVABLE = "length(n.key) = 32"
"""Leaves out the entries that only runs hold, whose keys have a prefix."""


def all_of(conditions: Iterable[Condition]) -> tuple[str, list[Any]]:
    """Join conditions with AND, leaving out those that have None for an argument."""
    present = [(sql, args) for sql, args in conditions if None not in args]
    return " AND ".join(sql for sql, _ in present) or "TRUE", [arg for _, args in present for arg in args]


def match_range(column: str, start: int | None, end: int | None) -> tuple[str, list[Any]]:
    return all_of([(f"{column} >= ?", [start]), (f"{column} < ?", [end])])


def match_values(column: str, values: Collection[Any]) -> Condition:
    return (f"{column} IN ({placeholders(len(values))})", list(values)) if values else ("FALSE", [])


def match_labels(table: str, where: Filter) -> list[Condition]:
    return [(f"{table}.{name} = ?", [value]) for name, value in where.labels().items()]


def match_signatures(table: str, where: Filter) -> list[Condition]:
    column, conditions = f"{table}.signature", list[Condition]()
    if where.signature is not None:
        conditions.append((f"{column} = ?", [bytes.fromhex(where.signature)]))
    if where.signature_prefix is not None:
        ends = [bytes.fromhex(where.signature_prefix.ljust(SIGNATURE_DIGITS, digit)) for digit in "0f"]
        conditions.append((f"{column} BETWEEN ? AND ?", ends))
    if where.signatures is not None:
        conditions.append(match_values(column, [bytes.fromhex(signature) for signature in where.signatures]))
    return conditions


def select_entry_ids(miss_ids: Collection[bytes]) -> Condition:
    """Select the ids of these misses' entries: they have the miss's signature, or are listed in `inputs`."""
    (paid, args), (listed, _) = match_values("m.id", miss_ids), match_values("miss", miss_ids)
    return (
        f"""SELECT o.id FROM events m CROSS JOIN entries o
            WHERE {paid} AND m.outcome IS NOT NULL AND o.signature = m.signature AND o.miss = m.id
            UNION ALL SELECT entry FROM inputs WHERE {listed}""",
        [*args, *args],
    )


def match_named_entries(where: Filter) -> list[Condition]:
    """Make the conditions that lead straight to a few entries, called `n`."""
    conditions = match_signatures("n", where)
    if where.positions is not None:
        conditions.append((f"n.id IN ({id_list(where.positions)})", []))
    if where.keyed_by_rules:
        conditions.append((f"({KEYED_BY_RULES})", []))
    if where.miss_ids is not None:
        ids, args = select_entry_ids(where.miss_ids)
        conditions.append((f"n.id IN ({ids})", args))
    return conditions


def match_entries(where: Filter, *, by_scope: bool) -> list[Condition]:
    """Make the conditions on an entry, `n`. Unless `by_scope`, they avoid the scope's indexes."""
    labels = match_labels("n", where)
    if not by_scope:
        labels = [(sql.replace(" = ", " || '' = "), args) for sql, args in labels]
    within = match_range("n.created_ms", where.since_ms, where.until_ms)
    return [
        *labels,
        *match_named_entries(where),
        within,
        ("TRUE" if where.run_texts else SERVABLE, []),
    ]


def match_events(where: Filter) -> list[Condition]:
    """Make the conditions on an event, `e`, besides those on its labels and its time."""
    conditions: list[Condition] = []
    if signed := match_signatures("o", where):
        # A hit seldom has a signature of its own, and none comes before its miss.
        (theirs, args), (own, _) = all_of(signed), all_of(match_signatures("e", where))
        others = f"FROM events o WHERE {theirs}"
        conditions += [
            (f"e.seq >= (SELECT MIN(o.seq + 0) {others})", args),
            (f"({own} OR (e.signature IS NULL AND e.miss IN (SELECT o.id {others})))", args * 2),
        ]
    if where.kind is not None:
        conditions.append(("e.outcome IS NULL" if where.kind == "hit" else "e.outcome <> ''", []))
    if where.outcome is not None:
        conditions.append(("e.outcome = ?", [where.outcome.value]))
    if where.judged is not None:
        judged, outcomes = match_values("outcome", [outcome.value for outcome in where.judged])
        misses = f"SELECT seq FROM judgements WHERE {judged}"
        settlements = (
            f"SELECT seq FROM settlements WHERE miss IN (SELECT id FROM events WHERE seq IN ({misses}))"
        )
        conditions.append((f"e.seq IN ({misses} UNION ALL {settlements})", [*outcomes, *outcomes]))
    if where.miss_ids is not None:
        conditions.append(match_values("COALESCE(e.miss, e.id)", where.miss_ids))
    return conditions
