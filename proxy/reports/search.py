"""Reads stored entries a bounded page at a time, and searches them off the event loop."""

import re
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

from proxy.decision.follow_ups import response_id_of
from proxy.limits import MIB
from proxy.reports.phrase import Passage, Phrase, Side
from proxy.reports.preview import answer_preview, preview, previous_response_id, turn_number
from proxy.reports.texts import json_values
from proxy.util.offload import on_search_thread, with_rests
from storage.interfaces import Store
from storage.records import Entry, Filter, Run

PAGE_ENTRIES = 256
PAGE_STEPS = 1000
PAGE_BYTES = MIB
TIME_LIMIT_S = 0.6
"""How long one page of a search goes on before it gives what it has."""
LEAST_RECORDS = 1000
LEAST_BYTES = 2 * MIB
"""However busy the machine is, a page gets through one of these two amounts."""

T = TypeVar("T")


class Cursor(NamedTuple):
    """Where a list goes on. A search lists the answers that hold its phrase, and then the prompts."""

    position: int | None = None
    side: Side = Side.ANSWER

    @classmethod
    def parse(cls, text: str) -> "Cursor":
        if not (match := re.fullmatch("(p?)([0-9]{1,18})|(p)", text.strip())):
            raise ValueError("it must be the `next` of the page before")
        return cls(int(match[2]) if match[2] else None, Side.PROMPT if match[1] or match[3] else Side.ANSWER)

    def __str__(self) -> str:
        return "p" * (self.side is Side.PROMPT) + ("" if self.position is None else str(self.position))


FIRST_PAGE = Cursor()


class ListedEntry(NamedTuple):
    """An entry without its params and body, and the previews and passages that a list shows of them."""

    entry: Entry
    preview: str | None
    answer_preview: str | None
    turn: int | None
    response_id: str | None
    previous_response_id: str | None
    in_answer: Passage | None
    in_prompt: Passage | None

    def match_json(self) -> dict[str, Any]:
        side, passage = (Side.ANSWER, self.in_answer) if self.in_answer else (Side.PROMPT, self.in_prompt)
        return {"match": {"in": side, **passage._asdict()}} if passage else {}


@dataclass(slots=True)
class Search:
    """One page's pass over the entries, for those that hold a phrase. With no phrase, it takes them all."""

    store: Store
    phrase: Phrase | None = None
    time_limit_s: float | None = TIME_LIMIT_S
    """None goes on to the end."""
    side: Side | None = None
    """If set, only the entries whose answer holds the phrase, or only those whose prompt alone does."""
    searched: int = 0
    stopped_early: bool = False
    _read_bytes: int = 0
    _page_entries: int = 1
    _narrowed: tuple[Filter, Filter] | None = None
    _began: float = field(default_factory=perf_counter)

    def is_out_of_time(self) -> bool:
        """Say whether the search should stop here, and remember that."""
        self.stopped_early = (
            self.phrase is not None
            and self.time_limit_s is not None
            and perf_counter() - self._began > self.time_limit_s
            and (self.searched >= LEAST_RECORDS or self._read_bytes >= LEAST_BYTES)
        )
        return self.stopped_early

    def page_json(self, cursor: Cursor | int | None) -> dict[str, Any]:
        """Say where the list goes on, and how far a search got."""
        progress = {"searched": self.searched, "stoppedEarly": self.stopped_early} if self.phrase else {}
        return {"next": None if cursor is None else str(cursor), **progress}

    async def candidates(self, where: Filter) -> Filter:
        """Narrow a filter by the store's index, which is asked once for both sides."""
        if self.phrase is None:
            return where
        if self._narrowed is None or self._narrowed[0] != where:
            self._narrowed = where, await self.store.entries.narrow(where, self.phrase.folded)
        return self._narrowed[1]

    async def pages(
        self,
        where: Filter,
        *,
        most: int | None = None,
        before: int | None = None,
        bodies: bool = False,
        params: bool = False,
    ) -> AsyncIterator[list[Entry]]:
        """Yield up to `most` entries, newest first. Pages grow only while their entries prove small."""
        while most != 0:
            limit = min(self._page_entries, most or PAGE_ENTRIES)
            page = await self.store.entries.scan(
                where, limit=limit, before=before, bodies=bodies, params_text=params
            )
            if page:
                sizes = [entry.size for entry in page]
                fitting = 1 + PAGE_BYTES // (1 + max(sizes))
                self._page_entries = min(max(self._page_entries, 2 * len(page)), PAGE_ENTRIES, fitting)
                self._read_bytes += sum(sizes)
                yield page
            if len(page) < limit:
                return
            most, before = most and most - len(page), page[-1].position

    def _examine(self, entry: Entry) -> ListedEntry | None:
        passages: list[Passage | None] = [None, None]
        if phrase := self.phrase:
            prompt = None if self.side is Side.ANSWER else phrase.find(entry, Side.PROMPT)
            answer = phrase.find(entry, Side.ANSWER) if prompt or self.side is not Side.PROMPT else None
            if not (prompt or answer):
                return None
            passages = [phrase.passage(text) if text else None for text in (answer, prompt)]
        turn = turn_number(entry)
        ids = response_id_of(entry), None if turn else previous_response_id(entry)
        bare = replace(entry, body=b"", params_text=None)
        return ListedEntry(bare, preview(entry), answer_preview(entry), turn, *ids, *passages)

    def matches_side(self, found: ListedEntry) -> bool:
        return self.side is not Side.PROMPT or found.in_answer is None

    async def examine(
        self, where: Filter, *, most: int | None = None, before: int | None = None, answers: bool = False
    ) -> AsyncIterator[tuple[list[Entry], list[ListedEntry]]]:
        """Yield a few entries at a time, newest first, with those of them that hold the phrase."""

        def examine_page(page: list[Entry]) -> list[ListedEntry]:
            return list(filter(None, map(self._examine, with_rests(page))))

        bodies = answers or self.phrase is not None
        async for page in self.pages(where, most=most, before=before, bodies=bodies, params=True):
            yield page, await on_search_thread(examine_page, page)

    async def entries(
        self, where: Filter, limit: int, after: int | None
    ) -> tuple[list[ListedEntry], int | None]:
        """Return one page of entries, and the position to go on from if there may be more."""
        found: list[ListedEntry] = []
        where = await self.candidates(where)
        async for page, some in self.examine(where, most=None if self.phrase else limit + 1, before=after):
            found += filter(self.matches_side, some)
            self.searched += len(page)
            if len(found) > limit:
                return found[:limit], found[limit - 1].entry.position
            if self.is_out_of_time():
                return found, page[-1].position
        return found, None

    async def answers_first(
        self,
        read_page: Callable[[int, int | None], Awaitable[tuple[list[T], int | None]]],
        limit: int,
        after: Cursor,
    ) -> tuple[list[T], Cursor | None]:
        """Fill a page from `read_page(limit, position)`: once for the answers, and then for the prompts.

        A conversation repeats an answer in every later prompt, and those must not bury it.
        """
        self.side = after.side
        items, position = await read_page(limit, after.position)
        if position is None and self.phrase and self.side is Side.ANSWER:
            self.side = Side.PROMPT
            if len(items) == limit:
                return items, Cursor(None, self.side)
            more, position = await read_page(limit - len(items), None)
            items += more
        return items, None if position is None else Cursor(position, self.side)


async def _find_steps(store: Store, runs: list[Run], where: Filter, phrase: Phrase) -> list[bytes]:
    """Find the steps whose own hidden values hold the phrase. No entry has those."""
    found: list[bytes] = []
    for run in runs:
        after = 0
        while steps := await store.runs.steps(run.id, where, limit=PAGE_STEPS, after=after):
            found += [
                step.id
                for step in steps
                if step.differences
                and where.matches(step.labels, step.signature, step.timestamp_ms)
                and any(map(phrase.is_in, json_values(step.differences)))
            ]
            after = steps[-1].number
    return found


async def select_by_phrase(store: Store, where: Filter, phrase: Phrase) -> Filter:
    """Narrow a delete to all that holds the phrase, in runs too, however long that takes."""

    def matching(page: list[Entry]) -> list[int]:
        return [
            entry.position for entry in with_rests(page) if any(phrase.find(entry, side) for side in Side)
        ]

    search = Search(store, phrase)
    pages = search.pages(await search.candidates(replace(where, run_texts=True)), bodies=True, params=True)
    positions = [position async for page in pages for position in await on_search_thread(matching, page)]
    runs = await store.runs.page(where, limit=sys.maxsize)
    return replace(
        where,
        positions=positions,
        step_ids=await _find_steps(store, runs, where, phrase),
        command_ids=[run.id for run in runs if phrase.is_in(" ".join(run.command))],
    )
