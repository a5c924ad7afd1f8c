"""Keeps the store's search index up to date, in the time that a server has to spare."""

import asyncio
import contextlib

from proxy.reports.texts import searchable_text
from storage.interfaces import Store, StoreError
from storage.records import ALL

INDEX_EVERY_S = 1.0
BUSY_EVENTS = 100
"""After so many events in one pause, only one step is made before the next pause."""


async def _newest_event(store: Store) -> int:
    page = await store.ledger.page(ALL, limit=1, newest_first=True)
    return page[0][0] if page else 0


async def keep_indexing(store: Store) -> None:
    seen = 0
    while True:
        await asyncio.sleep(INDEX_EVERY_S)
        with contextlib.suppress(StoreError):
            quiet_until = seen + BUSY_EVENTS
            while await store.entries.index(searchable_text):
                if (seen := await _newest_event(store)) > quiet_until:
                    break
