"""The ledger. An event's text lives once, in `labels`, so that a hit's row is numbers alone."""

from collections.abc import Collection, Sequence

from storage.records import Entry, Event, Filter, Grouping, GroupKey, Labels, Outcome, Totals
from storage.sql import rollups
from storage.sql.cache import entry_writes
from storage.sql.database import (
    IN_ORDER,
    UNKNOWN_COST,
    UNKNOWN_USAGE,
    Database,
    Row,
    Statement,
    conjunction,
    lookup_each,
    marks,
    slices,
)
from storage.sql.rows import label_columns, read_usage

REMEMBERED_LABELS = 20_000

_EVENTS = f"""
    SELECT e.seq, e.id, e.ts, COALESCE(e.signature, m.signature), e.tokens, e.cost, e.unknown, e.upstream_ms,
           e.miss, e.outcome, COALESCE(e.generation_id, m.generation_id), {label_columns("l")}
    FROM events e CROSS JOIN labels l LEFT JOIN events m ON m.id = e.miss AND m.outcome IS NOT NULL
    WHERE l.id = e.label"""
_ADD_LABELS = (
    f"INSERT INTO labels (digest, {', '.join(Labels._fields)}, family) "
    f"VALUES ({marks(7)}, (SELECT id FROM labels WHERE digest = ?)) ON CONFLICT (digest) DO NOTHING"
)


def family_of(labels: Labels) -> Labels:
    """No real session is empty."""
    return labels._replace(session="")


def _read_event(row: Row) -> Event:
    _, id_, ts, signature, tokens, cost, unknown, upstream_ms, miss, outcome, generation_id, *labels = row
    return Event(
        id_,
        ts,
        signature.hex() if signature else "",
        Labels(*labels),
        read_usage(tokens, cost, unknown),
        upstream_ms,
        miss,
        Outcome(outcome) if outcome else None,
        generation_id,
    )


class SqlLedger:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._label_ids: dict[Labels, int] = {}

    async def append(self, events: Sequence[Event], entries: Sequence[Entry] = ()) -> None:
        try:
            rows = _rows(events, self._label_ids)
        except KeyError:
            rows = _rows(events, await self._learn({event.labels for event in events}))
        await self._database.write(*self._database.insert_events(rows), *entry_writes(entries))

    async def _learn(self, wanted: set[Labels]) -> dict[Labels, int]:
        ids = {labels: self._label_ids[labels] for labels in wanted if labels in self._label_ids}
        new = {labels.digest(): labels for labels in wanted - ids.keys()}
        additions: list[Statement] = []
        for digest, labels in new.items():
            family = family_of(labels)
            additions += [
                (_ADD_LABELS, (family.digest(), *family, None)),
                (_ADD_LABELS, (digest, *labels, family.digest())),
            ]
        results = await self._database.write(
            *additions,
            *(
                (f"SELECT digest, id FROM labels WHERE digest IN ({marks(len(some))})", some)
                for some in slices(list(new), 128)
            ),
        )
        ids.update((new[digest], id_) for rows in results for digest, id_ in rows)
        if len(self._label_ids) > REMEMBERED_LABELS:
            self._label_ids.clear()
        self._label_ids.update(ids)
        return ids

    async def page(
        self, where: Filter, *, limit: int, after: int | None = None, newest_first: bool = False
    ) -> list[tuple[int, Event]]:
        # `+ 0` makes the planner walk the log in order, where the time index would sort it for every page.
        matches, args = conjunction(
            [
                *((f"l.{name} = ?", value) for name, value in where.labels().items()),
                ("e.ts + 0 >= ?", where.since_ms),
                ("e.ts + 0 < ?", where.until_ms),
                ("e.seq < ?" if newest_first else "e.seq > ?", after),
            ]
        )
        if where.signature is not None:
            signed, more = rollups.with_signature("e", where.signature)
            matches, args = f"{matches} AND {signed}", args + more
        order = "DESC" if newest_first else "ASC"
        (rows,) = await self._database.read(
            (f"{IN_ORDER} {_EVENTS} AND {matches} ORDER BY e.seq {order} LIMIT ?", [*args, limit])
        )
        return [(row[0], _read_event(row)) for row in rows]

    async def totals(self, where: Filter, by: Grouping | None = None) -> dict[GroupKey, Totals]:
        (rows,) = await self._database.read(rollups.totals_query(where, by))
        return rollups.read_totals(rows)

    async def totals_of(self, ids: Sequence[bytes]) -> Totals:
        """Of those of these events that the ledger has. In SQLite, which indexes no hit's id, a full scan."""
        results = await self._database.read(*map(rollups.totals_of_ids, slices(ids, 1000)))
        return rollups.read_totals(row for rows in results for row in rows).get(None, Totals())

    async def misses(self, ids: Collection[bytes]) -> dict[bytes, Event]:
        rows = await lookup_each(self._database, _EVENTS + " AND e.outcome IS NOT NULL AND e.id IN ({})", ids)
        return {row[1]: _read_event(row) for row in rows}

    async def hit_counts(self, miss_ids: Collection[bytes]) -> dict[bytes, int]:
        counts = f"SELECT miss, hits FROM repeats UNION ALL {rollups.repeats_of(f'seq > {rollups.MARK}')}"
        results = await self._database.read(
            *(
                (
                    f"SELECT miss, SUM(hits) FROM ({counts}) c WHERE miss IN ({marks(len(ids))}) GROUP BY 1",
                    ids,
                )
                for ids in slices(list(miss_ids), 1000)
            )
        )
        return {miss: int(hits) for rows in results for miss, hits in rows}


def _rows(events: Sequence[Event], label_ids: dict[Labels, int]) -> list[Row]:
    rows: list[Row] = []
    for id_, ts, signature, labels, usage, upstream_ms, miss_id, outcome, generation_id in events:
        tokens, cost, tokens_known, cost_known = usage
        unknown = (0 if tokens_known else UNKNOWN_USAGE) | (0 if cost_known else UNKNOWN_COST)
        row = (id_, ts, label_ids[labels], tokens, cost, upstream_ms, unknown, miss_id)
        if miss_id is None:
            rows.append((*row, outcome.value if outcome else None, bytes.fromhex(signature), generation_id))
        else:
            rows.append(row)
    return rows
