"""Reads entries with their params or bodies, in pages of bounded size."""

from collections.abc import AsyncIterator

from proxy.limits import MIB
from storage.interfaces import Cache
from storage.records import Entry, Filter

PAGE_ENTRIES = 64
PAGE_BYTES = MIB


async def heavy_pages(
    cache: Cache,
    where: Filter,
    *,
    most: int | None = None,
    before: int | None = None,
    bodies: bool = False,
    params: bool = False,
) -> AsyncIterator[list[Entry]]:
    """Up to `most` entries, newest first."""
    limit = 1
    while most != 0:
        limit = min(limit, most or limit)
        page = await cache.scan(where, limit=limit, before=before, bodies=bodies, params_text=params)
        if not page:
            return
        yield page
        most, before = most and most - len(page), page[-1].position
        # Sizes are not known before reading, so pages grow only while entries prove small.
        limit = min(2 * limit, PAGE_ENTRIES, 1 + PAGE_BYTES // (1 + max(entry.size for entry in page)))
