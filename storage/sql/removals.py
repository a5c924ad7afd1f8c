"""The list of keys whose entries have changed, which keeps every process's memory honest."""

from collections.abc import Sequence
from typing import Any

from storage.records import Removals
from storage.sql.database import Database, Statement

KEPT_REMOVALS = 10_000


def notices(condition: str, each: Sequence[Sequence[Any]]) -> list[Statement]:
    """These list the entries that meet a condition, under each set of its arguments."""
    return [
        *((f"INSERT INTO removals (key) SELECT key FROM entries WHERE {condition}", args) for args in each),
        (f"DELETE FROM removals WHERE seq <= (SELECT MAX(seq) FROM removals) - {KEPT_REMOVALS}", ()),
    ]


def removal(condition: str, each: Sequence[Sequence[Any]], returning: str = "") -> list[Statement]:
    """These list them, and erase them."""
    erasures = [(f"DELETE FROM entries WHERE {condition} {returning}", args) for args in each]
    return [*notices(condition, each), *erasures] if each else []


async def since(database: Database, cursor: int | None) -> Removals:
    if cursor is None:
        ((newest,),) = await database.lookup("SELECT COALESCE(MAX(seq), 0) FROM removals")
        return Removals(newest, [])
    rows = await database.lookup("SELECT seq, key FROM removals WHERE seq > ? ORDER BY 1", (cursor,))
    if not rows:
        return Removals(cursor, [])
    return Removals(rows[-1][0], [key for _, key in rows] if rows[0][0] == cursor + 1 else None)
