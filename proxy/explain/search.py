"""Reads the newest entries' requests, and finds the one that a person would call nearest to another."""

import asyncio
import heapq
import math
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import chain, filterfalse, islice
from typing import Any, NamedTuple

from proxy import limits
from proxy.dialects.jsontext import Json
from proxy.explain.comparison import KeptRequest, Text, other_differences
from proxy.explain.conversations import history_of, is_answer, question_of, turns_of
from proxy.explain.differences import (
    ABSENT,
    Difference,
    changed_chars,
    differences,
    share_changed,
    shared_ends,
)
from proxy.explain.offers import FIXED_FIELDS, TEXT_FIELDS
from proxy.util.pacing import briskly, promptly
from storage.interfaces import EntryStore
from storage.records import Entry, Filter

SEARCH_BYTES = 128 * limits.MIB
"""Of the params that one search goes through."""
KEPT_BYTES = 64 * limits.MIB
KEPT_S = 300.0
"""Text that another process deleted is never shown, and leaves this one's memory within this time."""
PAGE_ENTRIES = 128
PAGE_BYTES = 4 * limits.MIB
ENTRY_OVERHEAD_BYTES = 2000
PIECE_OVERHEAD_BYTES = 100
REFERENCE_BYTES = 8

COMPARED_BYTES = limits.MIB // 2
FEWEST, MOST = 2, 16
"""How many requests each of two rough measures picks for a full comparison: as many as fit those bytes."""
SAMPLED_BYTES = 200
PLACE_CHARS = 8
"""The weight of differing at all. A changed setting or id weighs twice this at most."""
COUNTED_DIFFERENCES = 1000
NEAR_SHARE = 0.5
"""Of two questions' text, how much may differ for one to be an edit of the other."""


@dataclass(slots=True)
class Extent:
    """How far a search got."""

    searched: int = 0
    stopped_early: bool = False
    params_missing: bool = False

    def json(self) -> dict[str, Any]:
        return {
            "searched": self.searched,
            "stoppedEarly": self.stopped_early,
            "paramsMissing": self.params_missing,
        }


class _Texts(dict[tuple[bytes, int], Text | None]):
    """Params by their entry's key and position, with shared pieces held once. None if they were not kept."""

    def __init__(self) -> None:
        self.size = 0
        self._pieces: dict[bytes, bytes] = {}

    def add(self, page: list[Entry]) -> None:
        for entry in briskly(page):
            if (name := (entry.key, entry.position)) not in self:
                self[name] = self._shared(Text.of(entry.params_text)) if entry.params_text else None
                self.size += ENTRY_OVERHEAD_BYTES

    def _shared(self, text: Text) -> Text:
        shared = list(map(self._pieces.setdefault, text.pieces, text.pieces))
        new = [piece for piece, own in zip(shared, text.pieces, strict=True) if piece is own]
        self.size += sum(map(len, new)) + PIECE_OVERHEAD_BYTES * len(new) + REFERENCE_BYTES * len(shared)
        return Text(shared, text.size)


class Corpus:
    """The requests of a store's entries. Each search lists the entries anew, and remembers their params.

    `unbounded` is for entries that are in memory anyway, as a cassette's are.
    """

    def __init__(self, cache: EntryStore, *, unbounded: bool = False) -> None:
        self.cache = cache
        self._unbounded = unbounded
        self._texts = _Texts()
        self._reading = asyncio.Lock()
        self._expiry: asyncio.TimerHandle | None = None

    def forget(self) -> None:
        if self._expiry:
            self._expiry.cancel()
        self._texts, self._expiry = _Texts(), None

    async def newest(self, where: Filter, *, before: int | None = None) -> tuple[list[KeptRequest], Extent]:
        """Return as many matching requests as the limits allow, newest first."""
        most, room = (
            (sys.maxsize - 1, math.inf) if self._unbounded else (limits.EXPLAIN_CANDIDATES, SEARCH_BYTES)
        )
        listed = await self.cache.scan(where, limit=most + 1, before=before)
        requests, extent, texts, page_entries = [], Extent(), self._texts, 1
        try:
            for entry in listed[:most]:
                if room <= 0:
                    break
                if (name := (entry.key, entry.position)) not in texts:
                    page_entries = await self._read_page(texts, where, entry, page_entries)
                extent.searched += 1
                if text := texts.get(name):
                    requests.append(KeptRequest(entry, text))
                    room -= text.size
                else:
                    extent.params_missing |= name in texts
        finally:
            self._limit_memory()
        extent.stopped_early = extent.searched < len(listed)
        return requests, extent

    async def with_answers(self, requests: Iterable[KeptRequest]) -> dict[KeptRequest, KeptRequest]:
        """Map each request to the same with its stored answer, if it still has one."""
        wanted, found = {request.entry.position: request for request in requests}, {}
        positions = iter(wanted)
        while page := list(islice(positions, PAGE_ENTRIES)):
            for entry in await self.cache.scan(Filter(positions=page), limit=len(page), bodies=True):
                if (request := wanted[entry.position]).entry.key == entry.key:
                    found[request] = KeptRequest(entry, request.text)
        return found

    async def _read_page(self, texts: _Texts, where: Filter, first: Entry, count: int) -> int:
        """Read a page unless another search just did, and size the next by its largest entry."""
        async with self._reading:
            if (first.key, first.position) in texts:
                return count
            page = await self.cache.scan(where, limit=count, before=first.position + 1, params_text=True)
            await promptly(texts.add, page)
            largest = max((len(entry.params_text or b"") for entry in page), default=0)
            return min(4 * count, PAGE_ENTRIES, 1 + PAGE_BYTES // (1 + largest))

    def _limit_memory(self) -> None:
        if self._unbounded:
            return
        if self._texts.size > KEPT_BYTES:
            self.forget()
        elif self._expiry is None:
            self._expiry = asyncio.get_running_loop().call_later(KEPT_S, self.forget)


def _rough_distance(sent: Text, stored: Text, shared: set[bytes]) -> float:
    """Add the difference in size to a share of the other bytes that differ, judged by their two ends."""
    sides = [b"".join(filterfalse(shared.__contains__, text.pieces)) for text in (sent, stored)]
    head, tail = shared_ends(*sides)
    middles = [side[head : len(side) - tail] for side in sides]
    samples = [
        (middle[:SAMPLED_BYTES] + middle[SAMPLED_BYTES:][-SAMPLED_BYTES:]).split() for middle in middles
    ]
    return abs(sent.size - stored.size) + min(map(len, middles)) * share_changed(*samples)


def shortlist(sent: Text, requests: Sequence[KeptRequest]) -> list[KeptRequest]:
    """Pick, without parsing any, the least changed requests and those that share the rarest pieces.

    The second finds the same question under another system prompt. The order is kept.
    """
    count, own = min(MOST, max(FEWEST, COMPARED_BYTES // sent.size)), set(sent.pieces)
    shared = [own.intersection(request.text.pieces) for request in briskly(requests)]
    sizes = [abs(sent.size - request.text.size) for request in requests]
    holders = Counter(chain.from_iterable(briskly(shared)))
    rarity = [round(sum(1 / holders[piece] for piece in pieces), 6) for pieces in briskly(shared)]
    rarest = heapq.nsmallest(count, range(len(requests)), key=lambda n: (-rarity[n], sizes[n]))
    closest: list[tuple[float, int]] = []
    for n in briskly(sorted(range(len(requests)), key=sizes.__getitem__)):
        if len(closest) == count and sizes[n] > closest[-1][0]:
            break
        closest = sorted([*closest, (_rough_distance(sent, requests[n].text, shared[n]), n)])[:count]
    return [requests[n] for n in sorted({*rarest, *(n for _, n in closest)})]


class Kinship(IntEnum):
    """What a stored request is to the sent one, the most telling first."""

    SAME_QUESTION = 0
    EDITED_QUESTION = 1
    SAME_HISTORY = 2
    """They share an answer of the model's, which may also be an example in the prompt."""
    EARLIER_TURN = 3
    NONE = 4


class Match(NamedTuple):
    request: KeptRequest
    kinship: Kinship


def _is_edit(old: str, new: str) -> bool:
    return changed_chars(old, new) <= max(PLACE_CHARS, NEAR_SHARE * (len(old) + len(new)))


def _kinship(stored: Json, sent: Json) -> Kinship:
    was, now = history_of(stored), history_of(sent)
    if was.system == now.system and was.prefixes and was.prefixes[-1] in now.prefixes[:-1]:
        return Kinship.EARLIER_TURN
    if (old := question_of(stored)) == (new := question_of(sent)):
        return Kinship.SAME_QUESTION
    # The last thing said must be near too: examples and boilerplate before it can outweigh any question.
    if _is_edit("".join(old[-1:]), "".join(new[-1:])) and _is_edit("\n".join(old), "\n".join(new)):
        return Kinship.EDITED_QUESTION
    turns = zip(reversed(turns_of(sent)), reversed(now.prefixes), strict=False)
    answers = {prefix for turn, prefix in turns if is_answer(turn)}
    shares_one = was.system == now.system and not answers.isdisjoint(was.prefixes)
    return Kinship.SAME_HISTORY if shares_one else Kinship.NONE


def _size(value: Any) -> int:
    if isinstance(value, dict | list):
        return sum(map(_size, value.values() if isinstance(value, dict) else value))
    return len(value) if isinstance(value, str | bytes) else int(value is not ABSENT)


def _distance(found: Iterable[Difference], others: int) -> tuple[float, float]:
    """Weigh the characters that differ; then, to settle a tie, count them all."""
    weighted, total = float(others * PLACE_CHARS), 0.0
    for steps, stored, sent in islice(found, COUNTED_DIFFERENCES):
        texts = isinstance(stored, str) and isinstance(sent, str)
        chars = changed_chars(stored, sent) if texts else _size(stored) + _size(sent)
        in_question = steps[0] in TEXT_FIELDS or steps[0] in FIXED_FIELDS
        weighted += PLACE_CHARS + (chars if in_question else min(chars, PLACE_CHARS))
        total += chars
    return weighted, total


def nearest(sent: KeptRequest, requests: Sequence[KeptRequest]) -> Match | None:
    """Find the request most like the sent one, under the sent one's rules. Of equals, the first."""
    own = sent.view(sent.rules)
    views = {request: request.view(sent.rules) for request in briskly(shortlist(sent.text, requests))}
    kinships = {request: _kinship(view, own) for request, view in briskly(views.items())}
    closest = min(kinships.values(), default=None)
    if closest is None:
        return None

    def distance(request: KeptRequest) -> tuple[float, float]:
        return _distance(differences(views[request], own), len(other_differences(request.entry, sent.entry)))

    return Match(min(briskly(r for r in views if kinships[r] is closest), key=distance), closest)
