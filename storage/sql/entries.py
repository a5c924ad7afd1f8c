"""Lists, counts and erases entries."""

import contextlib
from bisect import bisect_left
from dataclasses import replace

from storage.interfaces import StoreFullError
from storage.records import Entry, Filter, ScopeInfo
from storage.sql import entry_rows, removals, runs
from storage.sql.database import IN_ORDER, Database, id_list, placeholders, slices
from storage.sql.entry_rows import RUN_ONLY
from storage.sql.search import SearchIndex
from storage.sql.selection import SERVABLE, all_of, match_entries, match_named_entries

DELETES_PER_COMMIT = 500
ROWS_PER_READ = 1000
SMALL_SCOPE = 2000
"""Up to so many entries are sorted for each page. Those of a larger scope are met by walking the table."""


class SqlEntryStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        index = SearchIndex(database)
        self.narrow, self.index = index.narrow, index.index

    async def scan(
        self,
        where: Filter,
        *,
        limit: int,
        before: int | None = None,
        after: int | None = None,
        bodies: bool = False,
        params_text: bool = False,
    ) -> list[Entry]:
        found: list[Entry] = []
        while wanted := min(limit - len(found), ROWS_PER_READ):
            if positions := await self._positions(where, wanted, before, after):
                read = await entry_rows.read_at(self._database, positions, bodies=bodies, params=params_text)
                found += [entry for _, entry, _ in reversed(read) if entry]
                before = positions[-1]
            if len(positions) < wanted:
                break
        return found

    async def _positions(
        self, where: Filter, limit: int, before: int | None, after: int | None = None
    ) -> list[int]:
        """Find the ids of up to `limit` entries, newest first."""
        if where.positions is None:
            return await self._select_ids(where, limit, before, after)
        # A few at a time: to send the whole list for each page would take quadratic time.
        listed, found = sorted(where.positions), list[int]()
        end = len(listed) if before is None else bisect_left(listed, before)
        while end and len(found) < limit:
            start = max(0, end - ROWS_PER_READ)
            some = replace(where, positions=listed[start:end])
            found += await self._select_ids(some, limit - len(found), found[-1] if found else None, after)
            end = start
        return found

    async def _select_ids(
        self, where: Filter, limit: int, before: int | None, after: int | None
    ) -> list[int]:
        named = bool(match_named_entries(where))
        narrow = where.intent is not None or (where.scope is not None and where.session is not None)
        by_scope = not named and (narrow or await self._is_small_scope(where.scope))
        bounds = [("n.id < ?", [before]), ("n.id > ?", [after])]
        matches, args = all_of([*match_entries(where, by_scope=by_scope), *bounds])
        query = f"SELECT n.id FROM entries n WHERE {matches} ORDER BY n.id DESC LIMIT ?"
        (rows,) = await self._database.read(
            (query if named or by_scope else f"{IN_ORDER} {query}", [*args, limit])
        )
        return [position for (position,) in rows]

    async def _is_small_scope(self, scope: str | None) -> bool:
        if scope is None:
            return False
        beyond = f"SELECT 1 FROM entries WHERE scope = ? ORDER BY intent LIMIT 1 OFFSET {SMALL_SCOPE}"
        (rows,) = await self._database.read((f"{IN_ORDER} {beyond}", (scope,)))
        return not rows

    async def count(self, where: Filter) -> int:
        matches, args = all_of(match_entries(where, by_scope=not match_named_entries(where)))
        (rows,) = await self._database.read((f"SELECT COUNT(*) FROM entries n WHERE {matches}", args))
        return int(rows[0][0])

    async def delete(self, where: Filter) -> int:
        """Erase in short transactions, so that a server on the same store goes on committing."""
        if announcement := removals.announce_delete(where):
            with contextlib.suppress(StoreFullError):  # Making room matters more.
                await self._database.erase(*announcement)
        where = replace(where, run_texts=True)
        if where.positions is None:
            deleted = await self._erase_all(where)
        else:
            parts = slices(sorted(where.positions), DELETES_PER_COMMIT)[::-1]
            deleted = sum([await self._erase_all(replace(where, positions=part)) for part in parts])
        await self._database.erase(*runs.erase_own_text(where))
        await self._database.scrub()
        return deleted

    async def _erase_all(self, where: Filter) -> int:
        deleted, before, limit = 0, None, DELETES_PER_COMMIT
        while positions := await self._select_ids(where, limit, before, None):
            try:
                deleted += await self._erase(positions)
            except StoreFullError:  # Erasing takes space in the log, and fewer at a time take less.
                if limit == 1:
                    raise
                limit = max(1, len(positions) // 2)
            else:
                before = positions[-1]
        return deleted

    async def _erase(self, positions: list[int]) -> int:
        """Erase some rows, with what runs keep under the same keys. Count the servable ones."""
        chosen = f"id IN ({id_list(positions)})"
        keys = await self._database.lookup(f"SELECT key FROM entries n WHERE {chosen} AND {SERVABLE}")
        *_, rows = await self._database.erase(
            (
                f"DELETE FROM entries WHERE key IN ({placeholders(len(keys)) or 'NULL'})",
                [RUN_ONLY + k for (k,) in keys],
            ),
            *removals.delete_entries(chosen, [()], "RETURNING length(key) = 32"),
        )
        return sum(servable for (servable,) in rows)

    async def outdate(self, where: Filter, generation_id: str) -> int:
        paid = "(SELECT generation_id FROM events WHERE id = n.miss AND outcome IS NOT NULL) = ?"
        matches, args = all_of([*match_entries(where, by_scope=True), (paid, [generation_id])])
        (rows,) = await self._database.read((f"SELECT n.id FROM entries n WHERE {matches}", args))
        positions = [position for (position,) in rows]
        chosen = f"id IN ({id_list(positions)})"
        await self._database.write(
            *removals.announce_entries(chosen, [()]), (f"UPDATE entries SET outdated = 1 WHERE {chosen}", ())
        )
        return len(positions)

    async def scopes(self) -> list[ScopeInfo]:
        (rows,) = await self._database.read(
            (f"SELECT scope, COUNT(*), MAX(created_ms) FROM entries n WHERE {SERVABLE} GROUP BY scope", ())
        )
        return sorted(ScopeInfo(*row) for row in rows)
