"""Keeps the keys that entries have under rules."""

from collections.abc import Collection, Sequence

from storage.records import Alias, Entry
from storage.sql.database import Database, Statement, decode, encode, lookup_each
from storage.sql.selection import SERVABLE

_FIND = """
    SELECT a.key, n.key, n.sample, a.hidden, n.id FROM aliases a CROSS JOIN entries n
    WHERE n.id = a.entry AND a.key IN ({})"""
_ADD = (
    "INSERT INTO aliases (key, hidden, entry) SELECT ?, ?, id FROM entries n WHERE {} ON CONFLICT DO NOTHING"
)
_NOTE_PROGRESS = """
    INSERT INTO alias_scans (key, progress) VALUES (?, ?)
    ON CONFLICT (key) DO UPDATE SET progress = excluded.progress"""


def insert_alias(entry: Entry, alias: Alias) -> Statement:
    """Give a new entry its alias, unless a rival entry was kept instead."""
    condition = "key = ? AND form = ? AND created_ms = ? AND COALESCE(miss = ?, TRUE)"
    return _ADD.format(condition), (alias.key, encode(alias.hidden), *entry.ref)


class SqlAliases:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def find(self, keys: Collection[bytes]) -> list[Alias]:
        found = [
            Alias(key, entry_key, sample, decode(hidden), position)
            for key, entry_key, sample, hidden, position in await lookup_each(self._database, _FIND, keys)
        ]
        return sorted(found, key=lambda alias: (alias.position, alias.key))

    async def add(self, aliases: Sequence[Alias], scan_key: bytes, progress: str) -> None:
        add = _ADD.format(f"id = ? AND {SERVABLE}")
        await self._database.write(
            *((add, (alias.key, encode(alias.hidden), alias.position)) for alias in aliases),
            (_NOTE_PROGRESS, (scan_key, progress)),
            flush=False,
        )

    async def progress(self, scan_key: bytes) -> str | None:
        rows = await self._database.lookup("SELECT progress FROM alias_scans WHERE key = ?", (scan_key,))
        return rows[0][0] if rows else None
