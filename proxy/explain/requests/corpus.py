"""The params of the newest entries, read once and kept for the searches that follow."""

import asyncio
import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

from proxy import limits
from proxy.explain.requests.request import Request, Text
from proxy.util.pacing import briskly, promptly
from storage.interfaces import Cache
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
"""Of a new piece. One that is held already costs a reference."""
REFERENCE_BYTES = 8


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


class Window(NamedTuple):
    """The requests that a search goes through, newest first."""

    requests: list[Request]
    extent: Extent


def _name(entry: Entry) -> tuple[bytes, int]:
    """A position alone would not do: a store may give a deleted entry's to another."""
    return entry.key, entry.position


class _Held:
    """Texts by their entry's name. None stands for an entry that was stored without params."""

    def __init__(self) -> None:
        self.texts: dict[tuple[bytes, int], Text | None] = {}
        self.size = 0
        self._pieces: dict[bytes, bytes] = {}

    def add(self, page: list[Entry]) -> int:
        """Gives the size of the largest."""
        texts = [self._add(entry) for entry in briskly(page)]
        return max((text.size for text in texts if text), default=0)

    def _add(self, entry: Entry) -> Text | None:
        if _name(entry) not in self.texts:
            self.texts[_name(entry)] = self._shared(Text.of(entry.params_text)) if entry.params_text else None
            self.size += ENTRY_OVERHEAD_BYTES
        return self.texts[_name(entry)]

    def _shared(self, text: Text) -> Text:
        shared = list(map(self._pieces.setdefault, text.pieces, text.pieces))
        new = [piece for piece, own in zip(shared, text.pieces, strict=True) if piece is own]
        self.size += sum(map(len, new)) + PIECE_OVERHEAD_BYTES * len(new) + REFERENCE_BYTES * len(shared)
        return Text(shared, text.size)


class Corpus:
    """Each search lists the entries anew, and so is never stale. Only their params are remembered.

    `whole` is for entries that are in memory anyway, as a cassette's are: no bound applies to them.
    """

    def __init__(self, cache: Cache, *, whole: bool = False) -> None:
        self.cache = cache
        self._whole = whole
        self._held = _Held()
        self._reading = asyncio.Lock()
        self._expiry: asyncio.TimerHandle | None = None

    def forget(self) -> None:
        if self._expiry:
            self._expiry.cancel()
        self._held, self._expiry = _Held(), None

    async def window(self, where: Filter, *, before: int | None = None) -> Window:
        most, room = (
            (sys.maxsize - 1, sys.maxsize) if self._whole else (limits.EXPLAIN_CANDIDATES, SEARCH_BYTES)
        )
        listed = await self.cache.scan(where, limit=most + 1, before=before)
        requests, extent, held, page_entries = [], Extent(), self._held, 1
        try:
            for entry in listed[:most]:
                if room <= 0:
                    break
                if _name(entry) not in held.texts:
                    page_entries = await self._read(held, where, entry, page_entries)
                extent.searched += 1
                if text := held.texts.get(_name(entry)):
                    requests.append(Request(entry, text))
                    room -= text.size
                else:
                    extent.params_missing |= _name(entry) in held.texts
        finally:
            self._bound()
        extent.stopped_early = extent.searched < len(listed)
        return Window(requests, extent)

    async def _read(self, held: _Held, where: Filter, first: Entry, count: int) -> int:
        """Reads a page, unless another search just did. Pages grow only while entries prove small."""
        async with self._reading:
            if _name(first) in held.texts:
                return count
            page = await self.cache.scan(where, limit=count, before=first.position + 1, params_text=True)
            return min(4 * count, PAGE_ENTRIES, 1 + PAGE_BYTES // (1 + await promptly(held.add, page)))

    def _bound(self) -> None:
        if self._whole:
            return
        if self._held.size > KEPT_BYTES:
            self.forget()
        elif self._expiry is None:
            self._expiry = asyncio.get_running_loop().call_later(KEPT_S, self.forget)
