"""Keeps the store's search index up to date, in the time that a server has to spare."""

import asyncio

from proxy.reports.texts import searchable_text
from storage.interfaces import Store, StoreError
from storage.records import ALL

INDEX_EVERY_S = 1.0
BUSY_EVENTS = 100
"""After so many events in one pause, the server is busy, and indexing waits for `BUSY_PAUSE_S`."""
BUSY_PAUSE_S = 15.0


async def _newest_event(store: Store) -> int:
    page = await store.ledger.page(ALL, limit=1, newest_first=True)
    return page[0][0] if page else 0


async def _index_while_quiet(store: Store) -> None:
    busy_from = await _newest_event(store) + BUSY_EVENTS
    await asyncio.sleep(INDEX_EVERY_S)
    while await _newest_event(store) < busy_from:
        if not await store.entries.index(searchable_text):
            return
    await asyncio.sleep(BUSY_PAUSE_S)
    await store.entries.index(searchable_text)  # So that a server which is never quiet still gets on.


async def keep_indexing(store: Store) -> None:
    while True:
        try:
            await _index_while_quiet(store)
        except StoreError:
            await asyncio.sleep(INDEX_EVERY_S)
