"""Reads the ledger: pages of events, totals and single misses."""

from collections.abc import Collection, Sequence

from storage.records import Event, Filter, Grouping, GroupKey, Outcome, Spent, Totals
from storage.sql import event_rows, rollups, spending, totals
from storage.sql.database import IN_ORDER, Database, encode, lookup_each, select_each
from storage.sql.event_rows import LISTED_PATH_BYTES, UNKNOWN_COST, read_event
from storage.sql.selection import Condition, all_of, match_events, match_labels, match_range

_EVENTS = event_rows.select()
_MISSES = event_rows.select(settled=True) + " AND e.outcome IS NOT NULL AND e.label > 0 AND e.id IN ({})"
_SETTLEMENTS = _EVENTS + " AND e.seq IN (SELECT seq FROM settlements WHERE miss IN ({}))"
_UNSETTLED = f"""e.outcome <> '{Outcome.SETTLED}' AND e.unknown & {UNKNOWN_COST} <> 0
                 AND (SELECT seq FROM settlements WHERE miss = e.id) IS NULL"""
_MISS_OF_JOB = f"""{_EVENTS} AND e.seq IN (SELECT seq FROM jobs WHERE path = ?)
                   AND e.job = ? AND l.scope = ? AND {_UNSETTLED} ORDER BY e.seq + 0 LIMIT 1"""
_HIT_COUNTS = f"""
    SELECT miss, SUM(hits) FROM (
        SELECT miss, hits FROM repeats UNION ALL {rollups.select_hit_counts(f"seq > {rollups.MARK}")}) c
    WHERE miss IN ({{}}) GROUP BY 1"""


class SqlLedger:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def page(
        self, where: Filter, *, limit: int, after: int | None = None, newest_first: bool = False
    ) -> list[tuple[int, Event]]:
        beyond = "e.seq < ?" if newest_first else "e.seq > ?"
        return await self._page(where, [(beyond, [after])], "DESC" if newest_first else "ASC", limit)

    async def unsettled(
        self, where: Filter, *, limit: int, after: int | None = None
    ) -> list[tuple[int, Event]]:
        return await self._page(where, [("e.seq > ?", [after]), (_UNSETTLED, [])], "ASC", limit)

    async def _page(
        self, where: Filter, more: list[Condition], order: str, limit: int
    ) -> list[tuple[int, Event]]:
        # `+ 0` makes the planner walk the log in order, where the time index would sort it for every page.
        within = match_range("e.ts + 0", where.since_ms, where.until_ms)
        matches, args = all_of([*match_labels("l", where), within, *match_events(where), *more])
        (rows,) = await self._database.read(
            (f"{IN_ORDER} {_EVENTS} AND {matches} ORDER BY e.seq {order} LIMIT ?", [*args, limit])
        )
        return [(row[0], read_event(row)) for row in rows]

    async def totals(self, where: Filter, by: Grouping | None = None) -> dict[GroupKey, Totals]:
        (rows,) = await self._database.read(totals.select(where, by))
        return await totals.read_groups(rows, by)

    async def totals_of(self, ids: Sequence[bytes]) -> Totals:
        """Sum those of these events that the ledger has. SQLite indexes no hit's id, and scans the log."""
        results = await self._database.read(*select_each(totals.OF_IDS, ids, 1000))
        return Totals.sum(totals.read_row(row) for rows in results for row in rows)

    async def spent(self, where: Filter) -> Spent:
        of_caller = Filter(where.scope, caller=where.caller, since_ms=where.since_ms)
        is_kept = where.scope and where.caller and where == of_caller
        spent = await spending.read_spent(self._database, where) if is_kept else None
        return spent or Spent.of(Totals.sum((await self.totals(where)).values()))

    async def misses(self, ids: Collection[bytes]) -> dict[bytes, Event]:
        return {miss.id: miss for miss in map(read_event, await lookup_each(self._database, _MISSES, ids))}

    async def settlements(self, miss_ids: Collection[bytes]) -> dict[bytes, Event]:
        events = map(read_event, await lookup_each(self._database, _SETTLEMENTS, miss_ids))
        return {event.miss_id: event for event in events if event.miss_id}

    async def miss_of_job(self, scope: str, path: str) -> Event | None:
        job = encode(path)
        rows = await self._database.lookup(_MISS_OF_JOB, (job[:LISTED_PATH_BYTES], job, scope))
        return read_event(rows[0]) if rows else None

    async def hit_counts(self, miss_ids: Collection[bytes]) -> dict[bytes, int]:
        results = await self._database.read(*select_each(_HIT_COUNTS, miss_ids, 1000))
        return {miss: int(hits) for rows in results for miss, hits in rows}
