"""Selects totals from the roll-ups as far as they can answer, and from the log for the rest."""

from collections.abc import Iterable, Sequence

from storage.months import month_of
from storage.pacing import map_paced
from storage.records import ALL, BUCKET_MS, DAY_MS, Filter, Grouping, GroupKey, Totals, team_of
from storage.sql import rollups
from storage.sql.database import Row, Statement
from storage.sql.rollups import ALL_TIME, FAMILY_DAYS, FAMILY_HOURS, LABEL_DAYS, LOG, MARK, MEASURES, SUMS
from storage.sql.selection import (
    Condition,
    all_of,
    join_sql,
    match_events,
    match_labels,
    match_range,
    match_values,
)

_BUCKET_MS = BUCKET_MS | {Grouping.MONTH: DAY_MS}
_KIND = "CASE WHEN outcome = '' THEN 'hit' WHEN label > 0 THEN 'miss' ELSE 'settlement' END"
_STORED = f"SELECT bucket, label, outcome, {MEASURES} FROM rollups"
OF_IDS = f"SELECT '', {_KIND}, {SUMS} FROM ({LOG} WHERE id IN ({{}})) log GROUP BY 2"


def _list_grains(where: Filter, by: Grouping | None) -> list[rollups.Grain]:
    """List the roll-ups that can answer, coarsest first."""
    if match_events(where):
        return []
    if where.since_ms is None and where.until_ms is None and by not in _BUCKET_MS:
        return [ALL_TIME]
    if (where.session, where.run, where.run_id) == (None,) * 3 and by not in (Grouping.SESSION, Grouping.RUN):
        return [FAMILY_HOURS] if by is Grouping.HOUR else [FAMILY_DAYS, FAMILY_HOURS]
    return [] if by is Grouping.HOUR else [LABEL_DAYS]


def select_sources(
    grains: list[rollups.Grain], where: Filter, stored: str, log: Condition, unfolded: str
) -> list[Condition]:
    """Make queries whose rows between them count each event in the filter's time range once.

    `stored` selects sums by grain and bucket. `log` selects events, and ends within its WHERE. `unfolded` is
    the condition on those that the sums lack.
    """
    spans = rollups.cover_range(grains, where.since_ms, where.until_ms)
    sources: list[Condition] = [
        join_sql(f"{stored} WHERE grain = {grain.code} AND", match_range("bucket", start, end))
        if grain
        else join_sql(log, "AND", match_range("ts", start, end))
        for grain, start, end in spans
    ]
    if rolled := [span for span in spans if span.grain]:
        # `+ 0` keeps the planner off the time index: the few events past the mark are found by position.
        within = match_range("ts + 0", rolled[0].start_ms, rolled[-1].end_ms)
        sources.append(join_sql(log, f"AND {unfolded} AND", within))
    return sources


def select(where: Filter, by: Grouping | None) -> Statement:
    if by is None:
        key = "''"
    elif by in _BUCKET_MS:
        key = f"bucket - bucket % {_BUCKET_MS[by]}"
    else:
        key = "scope" if by is Grouping.TEAM else by.value
    return _select_sums(key, where, by, match_labels("labels", where))


def select_by_run(where: Filter, run_ids: Sequence[str]) -> Statement:
    labels = [*match_labels("labels", where), match_values("run_id", run_ids)]
    return _select_sums("run_id", ALL, None, labels)


def _select_sums(key: str, where: Filter, by: Grouping | None, labels: list[Condition]) -> Statement:
    log = join_sql(LOG, "WHERE", all_of(match_events(where)))
    sources = select_sources(_list_grains(where, by), where, _STORED, log, f"seq > {MARK}")
    return join_sql(
        f"SELECT {key}, {_KIND}, {SUMS} FROM (",
        join_sql(*sources, separator=" UNION ALL "),
        ") sources CROSS JOIN labels WHERE labels.id = ABS(label) AND",
        all_of(labels),
        "GROUP BY 1, 2",
    )


def read_row(row: Row) -> Totals:
    _, kind, *sums = row
    return rollups.read_sums(sums).as_totals(kind)


async def read_groups(rows: Iterable[Row], by: Grouping | None) -> dict[GroupKey, Totals]:
    totals: dict[GroupKey, Totals] = {}

    def add(row: Row) -> None:
        key = None if row[0] == "" else row[0]
        if by is Grouping.MONTH:
            key = month_of(row[0])
        elif by is Grouping.TEAM:
            key = team_of(row[0])
        totals[key] = totals[key] + read_row(row) if key in totals else read_row(row)

    await map_paced(add, rows)
    return totals
