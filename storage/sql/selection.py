"""A filter as SQL."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from storage.records import Filter, Outcome
from storage.sql.database import marks

Condition = tuple[str, Sequence[Any]]

SIGNATURE_DIGITS = 64


def all_of(conditions: Iterable[Condition]) -> tuple[str, list[Any]]:
    """A condition with None for an argument is left out."""
    present = [(sql, args) for sql, args in conditions if None not in args]
    return " AND ".join(sql for sql, _ in present) or "TRUE", [arg for _, args in present for arg in args]


def between(column: str, start: int | None, end: int | None) -> tuple[str, list[Any]]:
    return all_of([(f"{column} >= ?", [start]), (f"{column} < ?", [end])])


def _among(column: str, values: Collection[Any]) -> Condition:
    return (f"{column} IN ({marks(len(values))})", list(values)) if values else ("FALSE", [])


def labelled(table: str, where: Filter) -> list[Condition]:
    return [(f"{table}.{name} = ?", [value]) for name, value in where.labels().items()]


def _signed(table: str, where: Filter) -> list[Condition]:
    column, conditions = f"{table}.signature", list[Condition]()
    if where.signature is not None:
        conditions.append((f"{column} = ?", [bytes.fromhex(where.signature)]))
    if where.signature_prefix is not None:
        ends = [bytes.fromhex(where.signature_prefix.ljust(SIGNATURE_DIGITS, digit)) for digit in "0f"]
        conditions.append((f"{column} BETWEEN ? AND ?", ends))
    if where.signatures is not None:
        conditions.append(_among(column, [bytes.fromhex(signature) for signature in where.signatures]))
    return conditions


def paid_by(miss_ids: Collection[bytes]) -> Condition:
    """The ids of these misses' entries. An entry has its miss's signature, or else is listed in `inputs`."""
    (paid, args), (listed, _) = _among("m.id", miss_ids), _among("miss", miss_ids)
    return (
        f"""SELECT o.id FROM events m CROSS JOIN entries o
            WHERE {paid} AND m.outcome IS NOT NULL AND o.signature = m.signature AND o.miss = m.id
            UNION ALL SELECT entry FROM inputs WHERE {listed}""",
        [*args, *args],
    )


def naming_entries(where: Filter) -> list[Condition]:
    """The part of a filter that leads straight to a few entries, called `n`."""
    conditions = _signed("n", where)
    if where.positions is not None:  # There may be more of them than a statement can have arguments.
        conditions.append((f"n.id IN ({','.join(f'{p:d}' for p in where.positions) or 0})", []))
    if where.miss_ids is not None:
        ids, args = paid_by(where.miss_ids)
        conditions.append((f"n.id IN ({ids})", args))
    return conditions


def of_entries(where: Filter, *, by_scope: bool) -> list[Condition]:
    """Unless `by_scope`, an empty suffix keeps the planner off the index of scopes and intents."""
    labels = labelled("n", where)
    if not by_scope:
        labels = [(sql.replace(" = ", " || '' = "), args) for sql, args in labels]
    return [*labels, *naming_entries(where), between("n.created_ms", where.since_ms, where.until_ms)]


def of_events(where: Filter) -> list[Condition]:
    """What a filter asks of an event, called `e`, besides its labels and its time."""
    conditions: list[Condition] = []
    if signed := _signed("o", where):
        # A hit seldom has a signature of its own, and none comes before its miss.
        (theirs, args), (own, _) = all_of(signed), all_of(_signed("e", where))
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
        judged, outcomes = _among("outcome", [outcome.value for outcome in where.judged])
        conditions.append((f"e.seq IN (SELECT seq FROM judgements WHERE {judged})", outcomes))
    if where.miss_ids is not None and where.outcome is Outcome.SETTLED:
        settled, ids = _among("miss", where.miss_ids)
        conditions.append((f"e.seq IN (SELECT seq FROM settlements WHERE {settled})", ids))
    elif where.miss_ids is not None:
        conditions.append(_among("COALESCE(e.miss, e.id)", where.miss_ids))
    return conditions
