"""Reads entries with their params or bodies, in pages of bounded size."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from proxy.limits import MIB
from storage.interfaces import Cache
from storage.records import Entry, Filter

PAGE_ENTRIES = 256
PAGE_BYTES = MIB


@dataclass(slots=True)
class Stride:
    """How many entries to read next. Sizes are not known before, so it grows only while they prove small."""

    entries: int = 1

    def learn(self, page: list[Entry]) -> None:
        fitting = 1 + PAGE_BYTES // (1 + max(entry.size for entry in page))
        self.entries = min(max(self.entries, 2 * len(page)), PAGE_ENTRIES, fitting)


async def heavy_pages(
    cache: Cache,
    where: Filter,
    *,
    most: int | None = None,
    before: int | None = None,
    bodies: bool = False,
    params: bool = False,
    stride: Stride | None = None,
) -> AsyncIterator[list[Entry]]:
    """Up to `most` entries, newest first. Readings that share a stride need not each start small."""
    stride = stride or Stride()
    while most != 0:
        limit = min(stride.entries, most or PAGE_ENTRIES)
        page = await cache.scan(where, limit=limit, before=before, bodies=bodies, params_text=params)
        if page:
            stride.learn(page)
            yield page
        if len(page) < limit:
            return
        most, before = most and most - len(page), page[-1].position
