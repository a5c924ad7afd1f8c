"""Checks that the log is whole and that everything derived from it agrees with it."""

from collections.abc import AsyncIterator, Sequence

from storage.records import Labels, Outcome
from storage.splitting import PIECE
from storage.sql import entry_rows, rollups, spending
from storage.sql.database import Database, Row
from storage.sql.event_rows import LISTINGS, UNKNOWN_COST, UNKNOWN_USAGE, join_settlement, label_columns
from storage.sql.selection import SERVABLE
from storage.sql.writer import family_of

ENTRIES_PER_READ = 16
NAMED_ENTRIES = 10

_FOLDED = f"seq <= {rollups.MARK}"
_MISS = "events m WHERE m.outcome IS NOT NULL AND m.label > 0"


def _count_disagreements(stored: str, recomputed: str) -> str:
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
    "events without labels": """
        SELECT COUNT(*) FROM events e WHERE NOT EXISTS (SELECT 1 FROM labels l WHERE l.id = ABS(e.label))""",
    # A run's hit that a cassette served has numbers, and no miss in this ledger.
    "hits that do not repeat their miss": f"""
        SELECT COUNT(*) FROM events e WHERE e.outcome IS NULL AND NOT (
            (e.miss IS NULL AND ((e.tokens, e.cost) = (0, 0)
                                 OR (SELECT run_id FROM labels WHERE id = e.label) IS NOT NULL)) OR EXISTS (
                SELECT 1 FROM events m {join_settlement("m")} WHERE m.id = e.miss AND m.outcome IS NOT NULL
                AND COALESCE(e.list_price, 0) = COALESCE(m.list_price, 0)
                AND ((e.tokens, e.cost) = (m.tokens, m.cost)
                     OR (e.tokens, e.cost) = (m.tokens + s.tokens, m.cost + s.cost))))""",
    "settlements that do not complete their miss": f"""
        SELECT COUNT(*) FROM events e WHERE (e.label < 0 OR e.outcome = '{Outcome.SETTLED}') AND NOT EXISTS (
            SELECT 1 FROM {_MISS} AND m.id = e.miss AND e.outcome = '{Outcome.SETTLED}'
            AND (m.ts, -m.label, m.signature, m.outcome) = (e.ts, e.label, e.signature, e.first_outcome)
            AND m.unknown | e.unknown = {UNKNOWN_USAGE | UNKNOWN_COST}
            AND (e.tokens = 0 OR m.unknown & {UNKNOWN_USAGE} <> 0)
            AND (e.cost = 0 OR m.unknown & {UNKNOWN_COST} <> 0))""",
    "entries without their miss": f"""
        SELECT COUNT(*) FROM entries n WHERE n.miss IS NOT NULL AND {SERVABLE} AND NOT EXISTS (
            SELECT 1 FROM {_MISS} AND m.id = n.miss AND (m.signature = n.signature OR n.batch_inputs > 0))""",
    **{
        f"listed {listing.table} that disagree with the log": _count_disagreements(
            f"SELECT * FROM {listing.table}", listing.rows
        )
        for listing in LISTINGS
    },
    "listed inputs that disagree with the entries": _count_disagreements(
        "SELECT miss, entry FROM inputs",
        "SELECT miss, id FROM entries WHERE batch_inputs > 0 AND miss IS NOT NULL",
    ),
    "steps without their run, labels or event": """
        SELECT COUNT(*) FROM steps s WHERE NOT EXISTS (SELECT 1 FROM runs r WHERE r.id = s.run_id)
        OR NOT EXISTS (SELECT 1 FROM labels l WHERE l.id = s.label AND l.run_id = s.run_id)
        OR (s.event IS NOT NULL AND NOT EXISTS (SELECT 1 FROM events e WHERE e.seq = s.event))""",
    "links of steps that lead nowhere, or to another scope": """
        SELECT COUNT(*) FROM step_entries x WHERE COALESCE((SELECT scope FROM entries WHERE id = x.entry) <> (
            SELECT scope FROM labels WHERE id = (SELECT label FROM steps WHERE id = x.step)), TRUE)""",
    "replies that belong to no step": f"""
        SELECT COUNT(*) FROM entries n
        WHERE NOT {SERVABLE} AND NOT EXISTS (SELECT 1 FROM step_entries x WHERE x.entry = n.id)""",
    "aliases without their entry": f"""
        SELECT COUNT(*) FROM aliases a
        WHERE NOT EXISTS (SELECT 1 FROM entries n WHERE n.id = a.entry AND {SERVABLE})""",
    "rows of the search index without their entry": """
        SELECT COUNT(*) FROM search_index i WHERE NOT EXISTS (SELECT 1 FROM entries n WHERE n.id = i.entry)
        OR (i.base IS NOT NULL AND NOT EXISTS (SELECT 1 FROM search_index b WHERE b.entry = i.base))""",
    "shared texts whose users are miscounted": _count_disagreements(
        "SELECT id, uses FROM texts",
        """SELECT part, COUNT(DISTINCT whole) FROM parts GROUP BY part UNION ALL
           SELECT (SELECT id FROM texts WHERE digest = text), COUNT(*) FROM entries
           WHERE text IS NOT NULL GROUP BY text""",
    ),
    "pieces of text that belong to no entry": f"""
        SELECT COUNT(*) FROM pieces p
        WHERE NOT EXISTS (SELECT 1 FROM texts t WHERE t.id = p.id AND level = {PIECE})""",
    "sums of a caller's spending that disagree with the log": _count_disagreements(
        spending.STORED, spending.select_spending(f"seq <= {spending.MARK}")
    ),
    "roll-up rows that disagree with the log": _count_disagreements(
        rollups.STORED_ROLLUPS, rollups.select_rollups(_FOLDED)
    ),
    "hit counts that disagree with the log": _count_disagreements(
        "SELECT miss, hits FROM repeats", rollups.select_hit_counts(_FOLDED)
    ),
}


async def _read_pages(database: Database, select: str, size: int) -> AsyncIterator[Sequence[Row]]:
    """Page through a table called `t`, whose id is the first column selected."""
    after = -1
    while rows := (await database.read((f"{select} WHERE t.id > ? ORDER BY t.id LIMIT {size}", (after,))))[0]:
        after = rows[-1][0]
        yield rows


def _is_altered(row: Row) -> bool:
    _, digest, family_digest, *fields = row
    labels = Labels(*fields)
    if not all(isinstance(label, str | None) for label in labels):
        return True
    return (digest, family_digest) != (labels.digest(), family_of(labels).digest())


async def _count_altered_labels(database: Database) -> int:
    select = f"""SELECT t.id, t.digest, COALESCE(f.digest, t.digest), {label_columns("t")}
                 FROM labels t LEFT JOIN labels f ON f.id = t.family"""
    return sum([sum(map(_is_altered, rows)) async for rows in _read_pages(database, select, 1000)])


async def _find_damaged_entries(database: Database) -> list[str]:
    answers, params = [], []
    async for rows in _read_pages(database, "SELECT id, signature FROM entries t", ENTRIES_PER_READ):
        names = {id_: signed.hex() if isinstance(signed, bytes) else f"row {id_}" for id_, signed in rows}
        read = await entry_rows.read_at(database, list(names), bodies=True, params=True)
        answers += [names[position] for position, entry, _ in read if entry is None]
        params += [names[position] for position, _, lost_params in read if lost_params]
    found = {"entries that were altered or cut short": answers, "entries whose params are damaged": params}
    return [
        f"{what}: {len(named)} ({', '.join(named[:NAMED_ENTRIES])}{', …' * (len(named) > NAMED_ENTRIES)})"
        for what, named in found.items()
        if named
    ]


async def audit(database: Database) -> list[str]:
    results = await database.read(*((sql, ()) for sql in _COUNTS.values()))
    counts = {what: rows[0][0] for what, rows in zip(_COUNTS, results, strict=True)}
    counts["labels that were altered"] = await _count_altered_labels(database)
    return [
        *await database.faults(),
        *(f"{what}: {count}" for what, count in counts.items() if count),
        *await _find_damaged_entries(database),
    ]
