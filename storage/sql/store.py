"""A whole store on one database."""

from collections.abc import Callable

from storage.records import Compacted
from storage.sql import entry_rows, rollups, spending
from storage.sql.aliases import SqlAliases
from storage.sql.audit import audit
from storage.sql.cache import SqlCache
from storage.sql.claims import SqlClaims
from storage.sql.database import Database
from storage.sql.ledger import SqlLedger
from storage.sql.runs import SqlRunLog
from storage.sql.tokens import SqlTokens
from storage.sql.writer import SqlWriter

REPACKS_PER_COMMIT = 16

_UNFOLDED = f"SELECT {rollups.NEWEST} - {rollups.MARK}, {rollups.NEWEST} - {spending.MARK}"
_NEXT_ENTRIES = f"""
    SELECT id, text IS NULL AND packed IS NULL FROM entries
    WHERE id > ? ORDER BY id LIMIT {REPACKS_PER_COMMIT}"""


class SqlStore:
    """A `Store` on any `Database`."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._writer = SqlWriter(database)
        self.cache = SqlCache(database, self._writer)
        self.ledger = SqlLedger(database, self._writer)
        self.runs = SqlRunLog(database)
        self.aliases = SqlAliases(database)
        self.tokens = SqlTokens(database)
        self.claims = SqlClaims(database)

    def busy(self) -> bool:
        return self._writer.busy or self._database.busy()

    async def tidy(self) -> bool:
        (unfolded,) = await self._database.lookup(_UNFOLDED)
        if max(unfolded) > 0:
            await self._database.write(*(rollups.FOLD if unfolded[0] else ()), *spending.FOLD, flush=False)
        return bool(max(unfolded) > rollups.FOLD_EVENTS)

    async def compact(self, on_progress: Callable[[int], None] = lambda _: None) -> Compacted:
        """Repack older entries and free space. A damaged row stays as it is, for `audit` to name."""
        repacked, after, bytes_before = 0, 0, await self._database.size()
        while rows := await self._database.lookup(_NEXT_ENTRIES, (after,)):
            if positions := [position for position, is_plain in rows if is_plain]:
                read = await entry_rows.read_at(self._database, positions, bodies=True, params=True)
                repacked += await self._writer.repack(
                    [entry for _, entry, lost in read if entry and not lost]
                )
            after = rows[-1][0]
            on_progress(len(rows))
        while await self.tidy():
            pass
        await self._database.vacuum()
        return Compacted(repacked, bytes_before, await self._database.size())

    async def audit(self) -> list[str]:
        return await audit(self._database)

    async def close(self) -> None:
        await self._database.close()
