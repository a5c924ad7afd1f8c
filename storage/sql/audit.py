"""Checks that the log is whole and that everything derived from it agrees with it."""

import zlib
from collections.abc import AsyncIterator

from storage.records import Labels, entry_key
from storage.sql import rollups
from storage.sql.database import Database, Row
from storage.sql.ledger import family_of
from storage.sql.rows import label_columns

_FOLDED = f"seq <= {rollups.MARK}"
_MISS = "events m WHERE m.outcome IS NOT NULL"


def _disagreement(stored: str, recomputed: str) -> str:
    return f"""
        WITH kept AS ({stored}), due AS MATERIALIZED (SELECT * FROM ({recomputed}) r)
        SELECT (SELECT COUNT(*) FROM (SELECT * FROM kept EXCEPT SELECT * FROM due) extra)
             + (SELECT COUNT(*) FROM (SELECT * FROM due EXCEPT SELECT * FROM kept) lacking)"""


_COUNTS = {
    "events missing from the log": f"""
        SELECT CASE WHEN {rollups.MARK} > newest THEN {rollups.MARK} ELSE newest END - held
        FROM (SELECT COALESCE(MAX(seq), 0) AS newest, COUNT(*) AS held FROM events) log""",
    "marks of how far the roll-ups reach, missing or extra": "SELECT ABS(COUNT(*) - 1) FROM folded",
    "events recorded twice": "SELECT COUNT(*) - COUNT(DISTINCT id) FROM events",
    "events without labels": "SELECT COUNT(*) FROM events WHERE label NOT IN (SELECT id FROM labels)",
    "hits that do not repeat their miss": f"""
        SELECT COUNT(*) FROM events e WHERE e.outcome IS NULL AND NOT (
            (e.miss IS NULL AND e.tokens = 0 AND e.cost = 0) OR EXISTS (
                SELECT 1 FROM {_MISS} AND m.id = e.miss AND m.tokens = e.tokens AND m.cost = e.cost))""",
    "entries without their miss": f"""
        SELECT COUNT(*) FROM entries n WHERE n.miss IS NOT NULL
        AND NOT EXISTS (SELECT 1 FROM {_MISS} AND m.id = n.miss AND m.signature = n.signature)""",
    "roll-up rows that disagree with the log": _disagreement(
        rollups.STORED_ROLLUPS, rollups.rollups_of(_FOLDED)
    ),
    "hit counts that disagree with the log": _disagreement(
        "SELECT miss, hits FROM repeats", rollups.repeats_of(_FOLDED)
    ),
}


async def _each(database: Database, select: str, page: int) -> AsyncIterator[Row]:
    """The rows of a table called `t`, a page at a time. The first column is its id."""
    after = -1
    while rows := (await database.read((f"{select} WHERE t.id > ? ORDER BY t.id LIMIT {page}", (after,))))[0]:
        after = rows[-1][0]
        for row in rows:
            yield row


async def _altered_labels(database: Database) -> int:
    select = f"""SELECT t.id, t.digest, COALESCE(f.digest, t.digest), {label_columns("t")}
                 FROM labels t LEFT JOIN labels f ON f.id = t.family"""
    altered = 0
    async for _, digest, family_digest, *fields in _each(database, select, 1000):
        labels = Labels(*fields)
        altered += (digest, family_digest) != (labels.digest(), family_of(labels).digest())
    return altered


async def _altered_entries(database: Database) -> int:
    select = "SELECT id, key, checksum, body, scope, signature, session, sample, context FROM entries t"
    altered = 0
    async for _, key, checksum, body, scope, signature, *rest in _each(database, select, 16):
        whole = isinstance(body, bytes) and zlib.crc32(body) == checksum
        altered += not whole or key != entry_key(scope, signature.hex(), *rest)
    return altered


async def audit(database: Database) -> list[str]:
    results = await database.read(*((sql, ()) for sql in _COUNTS.values()))
    counts = {what: rows[0][0] for what, rows in zip(_COUNTS, results, strict=True)}
    counts["labels that were altered"] = await _altered_labels(database)
    counts["entries that were altered or cut short"] = await _altered_entries(database)
    return await database.faults() + [f"{what}: {count}" for what, count in counts.items() if count]
