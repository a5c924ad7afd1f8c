"""Finds and erases entries."""

import contextlib
from collections.abc import Collection
from dataclasses import replace
from operator import itemgetter

from storage.interfaces import StoreFullError
from storage.pacing import paced
from storage.packing import pack
from storage.records import Entry, Filter, Removals, ScopeInfo
from storage.sql import entry_rows, removals
from storage.sql.database import IN_ORDER, Database, lookup_each, marks, slices
from storage.sql.entry_rows import KEY, POSITION
from storage.sql.entry_writer import EntryWriter
from storage.sql.selection import all_of, naming_entries, of_entries

DELETES_PER_COMMIT = 500
ROWS_PER_READ = 1000
SMALL_SCOPE = 2000
"""Up to so many entries are sorted for each page. Those of a larger scope are met by walking the table."""

_GET = entry_rows.select(bodies=True, params=False) + " WHERE n.key IN ({})"
_NEXT_ORDER = """
    UPDATE orders SET latest = (SELECT MAX(number) FROM (
        SELECT latest + 1 AS number FROM orders UNION ALL SELECT CAST(? AS BIGINT)
        UNION ALL SELECT asked_us + 1 FROM entries WHERE key IN ({})) numbers)
    RETURNING latest"""


class SqlCache:
    """A `Cache` on any `Database`."""

    def __init__(self, database: Database, writer: EntryWriter) -> None:
        self._database = database
        self._writer = writer

    async def get(self, keys: Collection[bytes]) -> list[Entry]:
        rows = sorted(await lookup_each(self._database, _GET, keys), key=itemgetter(POSITION))
        entries = await paced(entry_rows.read_entry, rows, entry_rows.size_of)
        for row, entry in zip(rows, entries, strict=True):
            if entry is None:
                self._writer.damaged[row[KEY]] = row[POSITION]
        return [entry for entry in entries if entry]

    async def scan(
        self,
        where: Filter,
        *,
        limit: int,
        before: int | None = None,
        bodies: bool = False,
        params: bool = False,
        params_text: bool = False,
    ) -> list[Entry]:
        def as_asked(entry: Entry) -> Entry:
            text = entry.params_text
            packed = (entry.params or (text and pack(text))) if params else None
            return replace(entry, params=packed, params_text=text if params_text else None)

        found: list[Entry] = []
        while wanted := min(limit - len(found), ROWS_PER_READ):
            if positions := await self._positions(where, wanted, before):
                read = await entry_rows.read_at(
                    self._database, positions, bodies=bodies, params=params or params_text
                )
                found += [entry for _, entry, _ in reversed(read) if entry]
                before = positions[-1]
            if len(positions) < wanted:
                break
        if params or params_text:
            return await paced(as_asked, found, lambda entry: entry.size if params else 0)
        return found

    async def _positions(self, where: Filter, limit: int, before: int | None) -> list[int]:
        """Newest first."""
        named = bool(naming_entries(where))
        by_scope = not named and (where.intent is not None or await self._is_small(where.scope))
        matches, args = all_of([*of_entries(where, by_scope=by_scope), ("n.id < ?", [before])])
        query = f"SELECT n.id FROM entries n WHERE {matches} ORDER BY n.id DESC LIMIT ?"
        (rows,) = await self._database.read(
            (query if named or by_scope else f"{IN_ORDER} {query}", [*args, limit])
        )
        return [position for (position,) in rows]

    async def _is_small(self, scope: str | None) -> bool:
        if scope is None:
            return False
        beyond = f"SELECT 1 FROM entries WHERE scope = ? ORDER BY intent LIMIT 1 OFFSET {SMALL_SCOPE}"
        (rows,) = await self._database.read((f"{IN_ORDER} {beyond}", (scope,)))
        return not rows

    async def count(self, where: Filter) -> int:
        matches, args = all_of(of_entries(where, by_scope=not naming_entries(where)))
        (rows,) = await self._database.read((f"SELECT COUNT(*) FROM entries n WHERE {matches}", args))
        return int(rows[0][0])

    async def next_order(self, keys: Collection[bytes], at_least: int) -> int:
        *_, rows = await self._database.write(
            *(
                (_NEXT_ORDER.format(marks(len(some))), (at_least, *some))
                for some in slices(list(keys) or [b""], 128)
            )
        )
        return int(rows[0][0])

    async def delete(self, where: Filter) -> int:
        """In short transactions, so that a server on the same store goes on committing."""
        if announcement := removals.announcement(where):
            with contextlib.suppress(StoreFullError):  # Making room matters more.
                await self._database.erase(*announcement)
        deleted, before, limit = 0, None, DELETES_PER_COMMIT
        while positions := await self._positions(where, limit, before):
            removal = removals.removal(f"id IN ({marks(len(positions))})", [positions], "RETURNING id")
            try:
                *_, rows = await self._database.erase(*removal)
            except StoreFullError:  # Erasing takes space in the log, and fewer at a time take less.
                if limit == 1:
                    raise
                limit = max(1, len(positions) // 2)
            else:
                deleted, before = deleted + len(rows), positions[-1]
        await self._database.scrub()
        return deleted

    async def removals(self, cursor: int | None) -> Removals:
        return await removals.since(self._database, cursor)

    async def deletes(self, cursor: int) -> list[tuple[int, Filter]]:
        return await removals.filters_since(self._database, cursor)

    async def scopes(self) -> list[ScopeInfo]:
        (rows,) = await self._database.read(
            ("SELECT scope, COUNT(*), MAX(created_ms) FROM entries GROUP BY scope", ())
        )
        return sorted(ScopeInfo(*row) for row in rows)
