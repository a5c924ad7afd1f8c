"""Lists and exports the ledger: its events as they were written, or its calls with their late costs."""

from collections.abc import AsyncIterator, Callable, Collection
from dataclasses import dataclass, replace
from enum import StrEnum
from operator import attrgetter
from time import perf_counter
from typing import Any, TypeVar

import orjson

from proxy.limits import MAX_PAGE_SIZE
from proxy.reports.fields import EVENT_FIELDS, LABEL_FIELDS, cells_of, csv_of, json_of
from proxy.reports.search import ListedEntry, Search
from proxy.reports.summary import COLUMNS
from proxy.util.units import format_moment
from storage.interfaces import Store
from storage.records import Entry, Event, Filter, Outcome, Totals

FIRST_BATCH_EVENTS = 4
MOST_BATCH_EVENTS = 250
QUICK_BATCH_S = 0.05
MOST_CHAINED_ENTRIES = 1000
MOST_CANDIDATES = 2000

_TEXTLESS_ROUTES = ("embed", "batchEmbed", "rerank", "images", "audio/speech")
"""Their answers are large, and have nothing to preview."""

Key = TypeVar("Key")


class EventKind(StrEnum):
    HIT = "hit"
    MISS = "miss"


class Format(StrEnum):
    CSV = "csv"
    JSONL = "jsonl"


class View(StrEnum):
    EVENTS = "events"
    CALLS = "calls"
    """A settlement has no row of its own: its figures complete its miss, and the hits of that miss."""


@dataclass(slots=True)
class Row:
    """An event in a list, with what the entries say of its text."""

    position: int
    event: Event
    settled: bool = False
    found: ListedEntry | None = None

    @property
    def miss_id(self) -> bytes:
        return self.event.miss_id or self.event.id


async def with_late_costs(store: Store, events: list[Event]) -> dict[bytes, Event]:
    """Return, by id, a completed copy of each event that lacks figures which a settlement has brought."""
    lacking = [event for event in events if not (event.usage.tokens_known and event.usage.cost_known)]
    settlements = await store.ledger.settlements({event.miss_id or event.id for event in lacking})
    completed = {}
    for event in lacking:
        had, late = event.usage, settlements.get(event.miss_id or event.id)
        # A hit that came after the settlement has its figures already.
        if late and (late.usage.cost_known > had.cost_known or late.usage.tokens_known > had.tokens_known):
            completed[event.id] = replace(event, usage=had.settled(late.usage))
    return completed


def _cost_source(row: Row) -> str:
    if row.event.usage.cost_known:
        return "reported later" if row.settled else "reported"
    return "list price" if row.event.usage.list_price_known else "unknown"


def _call_cells(row: Row) -> list[object]:
    event = row.event
    head = (format_moment(event.timestamp_ms), event.outcome or event.kind, _cost_source(row))
    figures = cells_of(COLUMNS, Totals.of(event))
    return [*head, *figures, *cells_of(LABEL_FIELDS, event), event.masked, event.signature, event.id.hex()]


_CALL_HEADINGS = (
    *("time_utc", "result", "cost_is"),
    *(field.column for field in COLUMNS),
    *(field.name for field in LABEL_FIELDS),
    *("masked", "signature", "id"),
)


@dataclass(slots=True)
class LedgerReader:
    """Reads events, and beside them the entries, which alone keep the text of a request.

    An event has the text of the entry that it paid for or was served from. If that is gone, or never was,
    another entry of its decision can still tell its prompt, though not its answer.
    """

    search: Search
    readable: Filter
    """The entries that the viewer may read."""
    view: View = View.EVENTS
    previews: bool = False

    async def _add_late_costs(self, rows: list[Row]) -> list[Row]:
        calls = [row for row in rows if row.event.outcome is not Outcome.SETTLED]
        completed = await with_late_costs(self.search.store, [row.event for row in calls])
        for row in calls:
            row.event, row.settled = completed.get(row.event.id, row.event), row.event.id in completed
        return calls

    async def _newest_positions(
        self, keys: set[Key], where_of: Callable[[set[Key]], Filter], key_of: Callable[[Entry], object]
    ) -> list[int]:
        """Find the newest entry of each key, though one key may have thousands."""
        newest: dict[object, int] = {}
        while wanted := keys - newest.keys():
            page = await self.search.store.entries.scan(where_of(wanted), limit=MOST_BATCH_EVENTS)
            newest.update((key_of(entry), entry.position) for entry in reversed(page))
            if len(page) < MOST_BATCH_EVENTS:
                break
        return list(newest.values())

    async def _read_own_entries(
        self, rows: Collection[Row], *, answers: bool
    ) -> dict[bytes | None, ListedEntry | None]:
        """Examine the rows' own entries, by miss. A preview needs only one input of a batch."""
        misses = {row.miss_id for row in rows}
        where = replace(self.readable, miss_ids=misses)
        if not self.search.phrase:
            newest = await self._newest_positions(
                misses, lambda ids: replace(self.readable, miss_ids=ids), attrgetter("miss_id")
            )
            where = replace(self.readable, positions=newest)
        own: dict[bytes | None, ListedEntry | None] = {}
        async for page, found in self.search.examine(where, answers=answers):
            for entry in page:
                own.setdefault(entry.miss_id, None)
            own.update((one.entry.miss_id, one) for one in found)
        return own

    async def _read_decision_entries(self, scope: str, signatures: set[str]) -> dict[str, ListedEntry]:
        """Examine the newest entry of each decision, by signature."""
        newest = await self._newest_positions(
            signatures,
            lambda wanted: replace(self.readable, scope=scope, signatures=wanted),
            attrgetter("signature"),
        )
        pages = self.search.examine(replace(self.readable, positions=newest))
        return {one.entry.signature: one async for _, found in pages for one in found}

    async def _add_texts(self, rows: list[Row]) -> None:
        own: dict[bytes | None, ListedEntry | None] = {}
        for textless in (False, True):
            if some := [
                row for row in rows if row.event.labels.route.startswith(_TEXTLESS_ROUTES) == textless
            ]:
                own |= await self._read_own_entries(some, answers=not textless)
        others: dict[str, list[Row]] = {}
        for row in rows:
            row.found = own.get(row.miss_id)
            if row.miss_id not in own:
                others.setdefault(row.event.labels.scope, []).append(row)
        for scope, some in others.items():
            texts = await self._read_decision_entries(scope, {row.event.signature for row in some})
            for row in some:
                if other := texts.get(row.event.signature):
                    # An imported answer has no miss in this ledger, and so its hits name none.
                    imported = not (row.event.outcome or row.event.miss_id or other.entry.miss_id)
                    row.found = other if imported else other._replace(in_answer=None, answer_preview=None)

    def _is_selected(self, row: Row) -> bool:
        if self.search.phrase is None:
            return True
        return bool(
            row.found and (row.found.in_answer or row.found.in_prompt) and self.search.matches_side(row.found)
        )

    async def _number_chained_turns(self, rows: list[Row]) -> None:
        """Number the turns that name a `previous_response_id`, by following it through older entries."""
        waiting = [(row, row.found) for row in rows if row.found and row.found.previous_response_id]
        if not waiting:
            return
        earlier: dict[str | None, ListedEntry] = {}

        def turn_of(found: ListedEntry) -> int | None:
            for steps in range(len(earlier) + 1):
                if found.turn:
                    return found.turn + steps
                if found.previous_response_id not in earlier:
                    break
                found = earlier[found.previous_response_id]
            return None

        where, newest = replace(self.readable, route="responses"), max(f.entry.position for _, f in waiting)
        async for _, older in Search(self.search.store).examine(
            where, most=MOST_CHAINED_ENTRIES, before=newest, answers=True
        ):
            earlier.update((one.response_id, one) for one in older if one.response_id)
            for row, found in waiting:
                row.found = found._replace(turn=turn_of(found))
            if not (waiting := [(row, found) for row, found in waiting if not turn_of(found)]):
                return

    async def _narrow_to_candidates(self, where: Filter) -> Filter:
        """Narrow a search to the events that may have the text of its candidates, if they are few."""
        store, candidates = self.search.store, await self.search.candidates(self.readable)
        if candidates.positions is None or len(candidates.positions) > MOST_CANDIDATES or where.miss_ids:
            return where
        entries = await store.entries.scan(candidates, limit=MOST_CANDIDATES)
        alike = (
            await store.ledger.page(Filter(signatures={e.signature for e in entries}), limit=MOST_CANDIDATES)
            if entries
            else []
        )
        if len(alike) == MOST_CANDIDATES:
            return where
        own = {entry.miss_id for entry in entries if entry.miss_id}
        return replace(where, miss_ids=own | {event.miss_id or event.id for _, event in alike})

    async def _read_batches(
        self, where: Filter, after: int | None, *, newest_first: bool, most: int = MAX_PAGE_SIZE
    ) -> AsyncIterator[tuple[int, list[Row]]]:
        """Yield a few events at a time: the last one's position, and those that were selected."""
        ledger, phrase = self.search.store.ledger, self.search.phrase
        where = await self._narrow_to_candidates(where) if phrase else where
        size = FIRST_BATCH_EVENTS if phrase else min(most, MOST_BATCH_EVENTS) if self.previews else most
        while page := await ledger.page(where, limit=size, after=after, newest_first=newest_first):
            began, after, rows = perf_counter(), page[-1][0], [Row(*one) for one in page]
            if self.view is View.CALLS:
                rows = await self._add_late_costs(rows)
            if phrase or self.previews:
                await self._add_texts(rows)
            self.search.searched += len(page)
            yield after, list(filter(self._is_selected, rows))
            if len(page) < size:
                return
            if phrase:
                quick = perf_counter() - began < QUICK_BATCH_S
                size = min(2 * size, MOST_BATCH_EVENTS) if quick else max(size // 2, FIRST_BATCH_EVENTS)

    async def page(
        self, where: Filter, limit: int, after: int | None, *, newest_first: bool = True
    ) -> tuple[list[Row], int | None]:
        """Return one page, and the position to go on from if there may be more."""
        rows: list[Row] = []
        position = None
        async for reached, some in self._read_batches(
            where, after, newest_first=newest_first, most=limit + 1
        ):
            rows += some
            if len(rows) > limit or self.search.is_out_of_time():
                rows, position = rows[:limit], rows[limit - 1].position if len(rows) > limit else reached
                break
        if self.previews:
            await self._number_chained_turns(rows)
        return rows, position

    def row_json(self, row: Row) -> dict[str, Any]:
        fields, found = json_of(EVENT_FIELDS, row.event), row.found
        if self.view is View.CALLS:
            fields["settled"] = row.settled
        if self.previews:
            texts = (found.preview, found.answer_preview, found.turn) if found else (None, None, None)
            fields.update(zip(("preview", "answerPreview", "turn"), texts, strict=True))
            fields.update(found.match_json() if found else {})
        return fields

    async def export(
        self, where: Filter, form: Format, *, after: int | None = None, newest_first: bool = False
    ) -> AsyncIterator[bytes]:
        """Yield all selected rows as text. The first piece comes only once the store has answered."""
        of_calls = self.view is View.CALLS
        names = _CALL_HEADINGS if of_calls else [field.name for field in EVENT_FIELDS]
        heading = csv_of([names]) if form is Format.CSV else b""
        async for _, rows in self._read_batches(where, after, newest_first=newest_first):
            if form is Format.CSV:
                cells = (_call_cells(row) if of_calls else cells_of(EVENT_FIELDS, row.event) for row in rows)
                yield heading + csv_of(cells)
            else:
                yield b"".join(orjson.dumps(self.row_json(row)) + b"\n" for row in rows)
            heading = b""
        yield heading
