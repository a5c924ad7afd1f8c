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


def join_sql(*parts: str | Condition, separator: str = " ") -> tuple[str, list[Any]]:
    """Join pieces of SQL, and list their arguments in the same order."""
    pieces = [(part, ()) if isinstance(part, str) else part for part in parts]
    return separator.join(sql for sql, _ in pieces), [arg for _, args in pieces for arg in args]


def all_of(conditions: Iterable[Condition]) -> tuple[str, list[Any]]:
    """Join conditions with AND, leaving out those that have None for an argument."""
    present = [(sql, args) for sql, args in conditions if None not in args]
    return join_sql(*present, separator=" AND ") if present else ("TRUE", [])


def match_range(column: str, start: int | None, end: int | None) -> Condition:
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
    return join_sql(
        "SELECT o.id FROM events m CROSS JOIN entries o WHERE",
        match_values("m.id", miss_ids),
        "AND m.outcome IS NOT NULL AND o.signature = m.signature AND o.miss = m.id",
        "UNION ALL SELECT entry FROM inputs WHERE",
        match_values("miss", miss_ids),
    )


def match_named_entries(where: Filter) -> list[Condition]:
    """Make the conditions that lead straight to a few entries, called `n`."""
    conditions = match_signatures("n", where)
    if where.positions is not None:
        conditions.append((f"n.id IN ({id_list(where.positions)})", []))
    if where.keyed_by_rules:
        conditions.append((f"({KEYED_BY_RULES})", []))
    if where.miss_ids is not None:
        conditions.append(join_sql("n.id IN (", select_entry_ids(where.miss_ids), ")"))
    return conditions


def match_entries(where: Filter, *, by_scope: bool) -> list[Condition]:
    """Make the conditions on an entry, `n`. Unless `by_scope`, they avoid the scope's indexes."""
    labels = match_labels("n", where)
    if not by_scope:
        labels = [(sql.replace(" = ", " || '' = "), args) for sql, args in labels]
    within = match_range("n.created_ms", where.since_ms, where.until_ms)
    return [*labels, *match_named_entries(where), within, ("TRUE" if where.run_texts else SERVABLE, [])]


def match_events(where: Filter) -> list[Condition]:
    """Make the conditions on an event, `e`, besides those on its labels and its time."""
    conditions: list[Condition] = []
    if signed := match_signatures("o", where):
        # A hit seldom has a signature of its own, and none comes before its miss.
        own, others = all_of(match_signatures("e", where)), join_sql("FROM events o WHERE", all_of(signed))
        conditions += [
            join_sql("e.seq >= (SELECT MIN(o.seq + 0)", others, ")"),
            join_sql("(", own, "OR (e.signature IS NULL AND e.miss IN (SELECT o.id", others, ")))"),
        ]
    if where.kind is not None:
        conditions.append(("e.outcome IS NULL" if where.kind == "hit" else "e.outcome <> ''", []))
    if where.outcome is not None:
        conditions.append(("e.outcome = ?", [where.outcome.value]))
    if where.judged is not None:
        judged = match_values("outcome", [outcome.value for outcome in where.judged])
        misses = join_sql("SELECT seq FROM judgements WHERE", judged)
        settlements = "SELECT seq FROM settlements WHERE miss IN (SELECT id FROM events WHERE seq IN ("
        conditions.append(join_sql("e.seq IN (", misses, "UNION ALL", settlements, misses, ")))"))
    if where.miss_ids is not None:
        conditions.append(match_values("COALESCE(e.miss, e.id)", where.miss_ids))
    return conditions
