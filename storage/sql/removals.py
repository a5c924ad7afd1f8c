"""Lists the keys whose entries have changed, so that every process can drop its copies of them.

The filters of deletes are listed among them, in the place of a key, for entries that are not written yet.
"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import orjson

from storage.records import Filter, Removals
from storage.sql.database import Database, Statement

KEPT_REMOVALS = 10_000
_FILTER = b"delete where "


def _trim() -> Statement:
    # Without the lower bound, PostgreSQL would read again all that was trimmed since its last vacuum.
    oldest, newest = "(SELECT MIN(seq) FROM removals)", "(SELECT MAX(seq) FROM removals)"
    return f"DELETE FROM removals WHERE seq BETWEEN {oldest} AND {newest} - {KEPT_REMOVALS}", ()


def announce_delete(where: Filter) -> list[Statement]:
    """List the filter of a delete. One that picks out entries which were seen needs none."""
    if any(picked is not None for picked in (where.positions, where.miss_ids, where.signatures)):
        return []
    fields = {name: value for name, value in asdict(where).items() if value not in (None, (), [])}
    return [("INSERT INTO removals (subject) VALUES (?)", (_FILTER + orjson.dumps(fields),)), _trim()]


def announce_entries(condition: str, each: Sequence[Sequence[Any]]) -> list[Statement]:
    """List the entries that meet a condition, under each set of its arguments."""
    return [
        *(
            (f"INSERT INTO removals (subject) SELECT key FROM entries WHERE {condition}", args)
            for args in each
        ),
        _trim(),
    ]


def delete_entries(condition: str, each: Sequence[Sequence[Any]], returning: str = "") -> list[Statement]:
    """List the entries that meet a condition, and erase them."""
    deletes = [(f"DELETE FROM entries WHERE {condition} {returning}", args) for args in each]
    return [*announce_entries(condition, each), *deletes] if each else []


async def read_since(database: Database, cursor: int | None) -> Removals:
    if cursor is None:
        ((newest,),) = await database.lookup("SELECT COALESCE(MAX(seq), 0) FROM removals")
        return Removals(newest, [])
    rows = await database.lookup("SELECT seq, subject FROM removals WHERE seq > ? ORDER BY 1", (cursor,))
    if not rows:
        return Removals(cursor, [])
    keys = [key for _, key in rows if not key.startswith(_FILTER)]
    filters = [
        Filter(**orjson.loads(key.removeprefix(_FILTER))) for _, key in rows if key.startswith(_FILTER)
    ]
    return Removals(rows[-1][0], keys if rows[0][0] == cursor + 1 else None, filters)
