"""A whole store on one database."""

from collections.abc import Callable, Collection
from operator import attrgetter

from storage.pacing import map_paced
from storage.records import CompactionResult, Entry, Removals
from storage.sql import entry_rows, removals, rollups, spending
from storage.sql.aliases import SqlAliases
from storage.sql.audit import audit
from storage.sql.claims import SqlClaims
from storage.sql.database import Database, lookup_each, select_each
from storage.sql.entries import SqlEntryStore
from storage.sql.entry_rows import EntryRow
from storage.sql.ledger import SqlLedger
from storage.sql.runs import SqlRunLog
from storage.sql.tokens import SqlTokens
from storage.sql.writer import SqlWriter

REPACKS_PER_COMMIT = 16

_GET = entry_rows.select(bodies=True, params=False) + " WHERE n.key IN ({})"
_NEXT_ORDER = """
    UPDATE orders SET latest = (SELECT MAX(number) FROM (
        SELECT latest + 1 AS number FROM orders UNION ALL SELECT CAST(? AS BIGINT)
        UNION ALL SELECT write_order + 1 FROM entries WHERE key IN ({})) numbers)
    RETURNING latest"""
_UNFOLDED = f"SELECT {rollups.NEWEST} - {rollups.MARK}, {rollups.NEWEST} - {spending.MARK}"
_NEXT_ENTRIES = f"""
    SELECT id, text IS NULL AND packed IS NULL FROM entries
    WHERE id > ? ORDER BY id LIMIT {REPACKS_PER_COMMIT}"""


class SqlStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._writer = SqlWriter(database)
        self.append = self._writer.append
        self.entries = SqlEntryStore(database)
        self.ledger = SqlLedger(database)
        self.runs = SqlRunLog(database)
        self.aliases = SqlAliases(database)
        self.tokens = SqlTokens(database)
        self.claims = SqlClaims(database)

    async def get(self, keys: Collection[bytes]) -> list[Entry]:
        rows = sorted(
            map(EntryRow._make, await lookup_each(self._database, _GET, keys)), key=attrgetter("id")
        )
        entries = await map_paced(entry_rows.read_entry, rows, entry_rows.size_of)
        for row, entry in zip(rows, entries, strict=True):
            if entry is None:
                self._writer.damaged[row.key] = row.id
            elif entry.miss_id and not entry.batch_inputs:
                self._writer.note_miss(entry.miss_id, entry.signature)
        return [entry for entry in entries if entry]

    async def next_order(self, keys: Collection[bytes], at_least: int) -> int:
        raises = select_each(_NEXT_ORDER, keys or [b""])
        *_, rows = await self._database.write(*((sql, (at_least, *some)) for sql, some in raises))
        return int(rows[0][0])

    async def removals(self, cursor: int | None) -> Removals:
        return await removals.read_since(self._database, cursor)

    def busy(self) -> bool:
        return self._writer.busy or self._database.busy()

    async def tidy(self) -> bool:
        (unfolded,) = await self._database.lookup(_UNFOLDED)
        if max(unfolded) > 0:
            await self._database.write(*(rollups.FOLD if unfolded[0] else ()), *spending.FOLD, flush=False)
        return bool(max(unfolded) > rollups.FOLD_EVENTS)

    async def compact(self, on_progress: Callable[[int], None] = lambda _: None) -> CompactionResult:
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
        return CompactionResult(repacked, bytes_before, await self._database.size())

    async def audit(self) -> list[str]:
        return await audit(self._database)
