"""Entries, and the list of removals that keeps every process's memory honest."""

import zlib
from collections.abc import Collection, Sequence
from typing import Any

from storage.records import Entry, Filter, Labels, Removals, ScopeInfo, Usage
from storage.sql.database import Database, Row, Statement, conjunction, lookup_each, marks
from storage.sql.rows import label_columns, read_usage

KEPT_REMOVALS = 10_000
DELETES_PER_COMMIT = 500

_INSERT = f"""
    INSERT INTO entries (key, form, {", ".join(Labels._fields)}, signature, sample, context, miss, created_ms,
                         asked_us, replaces, content_type, generation_id, checksum, params, body)
    SELECT {marks(20)}
    WHERE NOT EXISTS (SELECT 1 FROM entries WHERE key = ? AND replaces = 1 AND asked_us > ?)
    ON CONFLICT (key, form) DO NOTHING"""


def _select(*, bodies: bool, params: bool) -> str:
    return f"""
        SELECT {label_columns("n")}, n.signature, n.sample, n.context, n.form, n.content_type,
               {"n.body" if bodies else "NULL"}, n.created_ms, n.generation_id, m.id,
               {"n.params" if params else "NULL"}, n.asked_us, n.replaces,
               m.tokens, m.cost, m.unknown, m.upstream_ms, n.id
        FROM entries n LEFT JOIN events m ON m.id = n.miss AND m.outcome IS NOT NULL"""


_GET = _select(bodies=True, params=False) + " WHERE n.key IN ({})"


def _read_entry(row: Row) -> Entry:
    signature, sample, context, form, content_type, body, created_ms, generation_id, miss = row[6:15]
    params, asked_us, replaces, tokens, cost, unknown, upstream_ms, position = row[15:]
    return Entry(
        Labels(*row[:6]),
        signature.hex(),
        sample,
        context,
        form,
        content_type,
        body or b"",
        created_ms,
        generation_id,
        miss,
        params,
        asked_us,
        bool(replaces),
        read_usage(tokens, cost, unknown) if miss else Usage(),
        upstream_ms or 0,
        position,
    )


def _matching(where: Filter, before: int | None) -> tuple[str, list[Any]]:
    return conjunction(
        [
            *((f"n.{name} = ?", value) for name, value in where.labels().items()),
            ("n.signature = ?", where.signature and bytes.fromhex(where.signature)),
            ("n.created_ms >= ?", where.since_ms),
            ("n.created_ms < ?", where.until_ms),
            ("n.id < ?", before),
        ]
    )


def _removal(condition: str, each: Sequence[Sequence[Any]], returning: str = "") -> list[Statement]:
    return [
        *((f"INSERT INTO removals (key) SELECT key FROM entries WHERE {condition}", args) for args in each),
        (f"DELETE FROM removals WHERE seq <= (SELECT MAX(seq) FROM removals) - {KEPT_REMOVALS}", ()),
        *((f"DELETE FROM entries WHERE {condition} {returning}", args) for args in each),
    ]


def _insertion(key: bytes, entry: Entry) -> Statement:
    values = (
        key,
        entry.form,
        *entry.labels,
        bytes.fromhex(entry.signature),
        entry.sample,
        entry.context,
        entry.miss_id,
        entry.created_ms,
        entry.asked_us,
        int(entry.replaces),
        entry.content_type,
        entry.generation_id,
        zlib.crc32(entry.body),
        entry.params,
        entry.body,
    )
    return _INSERT, (*values, key, entry.asked_us)


def entry_writes(entries: Sequence[Entry]) -> list[Statement]:
    """Like statements stand together, as far as no key repeats, so that they can share a round trip."""
    runs: list[dict[bytes, Entry]] = []
    for entry in entries:
        key = entry.key
        if not runs or key in runs[-1]:
            runs.append({})
        runs[-1][key] = entry
    statements: list[Statement] = []
    for run in runs:
        if replaced := [(key, entry.asked_us) for key, entry in run.items() if entry.replaces]:
            statements += _removal("key = ? AND asked_us < ?", replaced)
        statements += [_insertion(key, entry) for key, entry in run.items()]
    return statements


class SqlCache:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def get(self, keys: Collection[bytes]) -> list[Entry]:
        rows = await lookup_each(self._database, _GET, keys)
        return [_read_entry(row) for row in sorted(rows, key=lambda row: row[-1])]

    async def scan(
        self,
        where: Filter,
        *,
        limit: int,
        before: int | None = None,
        bodies: bool = False,
        params: bool = False,
    ) -> list[Entry]:
        # The inner query keeps bodies and params out of any sort.
        matches, args = _matching(where, before)
        chosen = f"SELECT n.id FROM entries n WHERE {matches} ORDER BY n.id DESC LIMIT ?"
        select = _select(bodies=bodies, params=params)
        (rows,) = await self._database.read(
            (f"{select} WHERE n.id IN ({chosen}) ORDER BY n.id DESC", [*args, limit])
        )
        return [_read_entry(row) for row in rows]

    async def delete(self, where: Filter) -> int:
        """In short transactions, so that a server on the same store goes on committing."""
        deleted, before = 0, None
        while doomed := await self.scan(where, limit=DELETES_PER_COMMIT, before=before):
            ids = [entry.position for entry in doomed]
            removal = _removal(f"id IN ({marks(len(ids))})", [ids], "RETURNING id")
            *_, rows = await self._database.write(*removal)
            deleted, before = deleted + len(rows), ids[-1]
        await self._database.scrub()
        return deleted

    async def removals(self, cursor: int | None) -> Removals:
        if cursor is None:
            ((newest,),) = await self._database.lookup("SELECT COALESCE(MAX(seq), 0) FROM removals")
            return Removals(newest, [])
        rows = await self._database.lookup(
            "SELECT seq, key FROM removals WHERE seq > ? ORDER BY 1", (cursor,)
        )
        if not rows:
            return Removals(cursor, [])
        return Removals(rows[-1][0], [key for _, key in rows] if rows[0][0] == cursor + 1 else None)

    async def scopes(self) -> list[ScopeInfo]:
        (rows,) = await self._database.read(
            ("SELECT scope, COUNT(*), MAX(created_ms) FROM entries GROUP BY scope", ())
        )
        return sorted(ScopeInfo(*row) for row in rows)
