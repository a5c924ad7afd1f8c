"""Sums what each caller spent, by day and by minute, so that a budget check reads nobody else's.

It is folded as the roll-ups are, but up to a mark of its own: a store of format 1 starts with none of it.
"""

from storage.records import DAY_MS, NANO_PER_USD, Filter, Spent
from storage.sql import rollups
from storage.sql.database import Database
from storage.sql.rollups import FOLD_EVENTS, NEWEST, OF_AN_EVENT, Grain
from storage.sql.selection import join_sql
from storage.sql.totals import select_sources

MARK = "(SELECT spending FROM folded)"
DAYS = Grain(0, DAY_MS)
MINUTES = Grain(1, 60_000)

_NAMES = ("dollars", "nanos", "unknown_cost")
_MEASURES = ", ".join(_NAMES)
_SUMS = ", ".join(f"CAST(SUM({name}) AS BIGINT)" for name in _NAMES)
_AMOUNT = "(cost + COALESCE(list_price, 0))"
_UNPRICED = "{unknown_cost} + CASE WHEN label < 0 THEN {priced} - 1 ELSE 0 - {priced} END".format(
    **OF_AN_EVENT
)
# The labels come from subqueries: a join that was planned for few labels would scan them for each row.
_LOG = f"""
    SELECT (SELECT scope FROM labels WHERE id = ABS(label)) AS scope,
           (SELECT caller FROM labels WHERE id = ABS(label)) AS caller,
           ts, {_AMOUNT} / {NANO_PER_USD} AS dollars, {_AMOUNT} % {NANO_PER_USD} AS nanos,
           {_UNPRICED} AS unknown_cost
    FROM events e WHERE outcome <> ''"""
STORED = f"SELECT scope, caller, grain, bucket, {_MEASURES} FROM spending"


def select_spending(events: str) -> str:
    """Select the rows that the events matching a condition add up to."""
    return f"WITH log AS MATERIALIZED ({_LOG} AND {events}) " + " UNION ALL ".join(
        f"SELECT scope, caller, {code}, ts - ts % {bucket_ms}, {_SUMS} FROM log "
        "WHERE caller IS NOT NULL GROUP BY 1, 2, 4"
        for code, bucket_ms in (DAYS, MINUTES)
    )


_NEXT = rollups.next_events("spending")
FOLD = (
    rollups.add_to_sums("spending", "scope, caller, grain, bucket", _NAMES, select_spending(_NEXT)),
    rollups.move_mark("spending"),
)


async def read_spent(database: Database, where: Filter) -> Spent | None:
    """Sum what one caller of a scope spent since a time. Return None while the fold is too far behind."""
    own = ("scope = ? AND caller = ?", [where.scope, where.caller])
    sources = [
        join_sql(f"SELECT {_MEASURES} FROM (", source, ") source WHERE", own)
        for source in select_sources([DAYS, MINUTES], where, STORED, (_LOG, []), _NEXT)
    ]
    rows, args = join_sql(*sources, separator=" UNION ALL ")
    query = f"SELECT {NEWEST} - {MARK}, {_SUMS} FROM ({rows}) sources"
    ((unfolded, dollars, nanos, unknown_cost),) = await database.lookup(query, args)
    if unfolded > FOLD_EVENTS:
        return None
    return Spent() if dollars is None else Spent(dollars * NANO_PER_USD + nanos, unknown_cost)
