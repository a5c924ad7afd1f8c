"""Between a store and records."""

from collections.abc import AsyncIterator, Callable, Sequence
from typing import BinaryIO

from proxy.cassette.records import EntryRecord, place_of
from proxy.cassette.spool import spooling
from proxy.cassette.writing import header_of, line_of, version_of
from storage.interfaces import Store
from storage.records import Filter

PAGE = 32


async def stored_in(store: Store, scope: str) -> AsyncIterator[EntryRecord]:
    before = None
    while page := await store.entries.scan(
        Filter(scope=scope), limit=PAGE, before=before, bodies=True, params_text=True
    ):
        misses = await store.ledger.misses({entry.miss_id for entry in page if entry.miss_id})
        for entry in page:
            yield EntryRecord(entry, misses.get(entry.miss_id or b""))
        before = page[-1].position


async def put(store: Store, records: Sequence[EntryRecord]) -> None:
    """In one commit, oldest first. What the store has already stays."""
    records = sorted(records, key=lambda record: record.entry.created_ms)
    misses = {miss.id: miss for _, miss in records if miss}
    await store.append(list(misses.values()), [entry for entry, _ in records])


async def export_scope(store: Store, scope: str, out: BinaryIO, advance: Callable[[], None]) -> int:
    with spooling() as spool:
        version = 1
        async for record in stored_in(store, scope):
            spool.add(place_of(record), line_of(record))
            version = max(version, version_of(record))
            advance()
        out.write(header_of((), version))
        out.writelines(spool.in_order())
        return len(spool)
