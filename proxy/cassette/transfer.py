"""Between a store and records."""

import tempfile
from collections.abc import AsyncIterator, Callable, Sequence
from typing import BinaryIO

from proxy.cassette.records import EntryRecord, context_of, place_of, with_context
from proxy.cassette.writing import HEADER, line_of
from proxy.dialects import DIALECTS
from proxy.errors import UsageError
from storage.interfaces import Store
from storage.records import Filter

PAGE = 32


async def stored_in(store: Store, scope: str) -> AsyncIterator[EntryRecord]:
    before = None
    while page := await store.cache.scan(
        Filter(scope=scope), limit=PAGE, before=before, bodies=True, params=True
    ):
        misses = await store.ledger.misses([entry.miss_id for entry in page if entry.miss_id])
        for entry in page:
            yield EntryRecord(entry, misses.get(entry.miss_id or b""))
        before = page[-1].position


async def put(store: Store, records: Sequence[EntryRecord]) -> None:
    """In one commit, oldest first. What the store has already stays."""
    records = sorted(records, key=lambda record: record.entry.created_ms)
    await store.ledger.append([miss for _, miss in records if miss], [entry for entry, _ in records])


async def export_scope(store: Store, scope: str, out: BinaryIO, advance: Callable[[], None]) -> int:
    """Sorted through a temporary file, so that only the order has to fit in memory."""
    with tempfile.TemporaryFile() as spool:
        index = []
        async for record in stored_in(store, scope):
            index.append((place_of(record), spool.tell(), spool.write(line_of(record))))
            advance()
        out.write(HEADER)
        for _, offset, length in sorted(index):
            spool.seek(offset)
            out.write(spool.read(length))
    return len(index)


def aimed_at(record: EntryRecord, upstream: str) -> EntryRecord:
    """A cassette's entries name no upstream, and a store's must."""
    if record.entry.labels.route not in DIALECTS:
        return record
    return record._replace(
        entry=with_context(record.entry, {"upstream": upstream} | context_of(record.entry))
    )


async def count_new_misses(store: Store, numbered: Sequence[tuple[int, EntryRecord]], name: str) -> int:
    """Refuses a miss that the ledger knows with other numbers: its hits would not repeat the file's."""
    ids = {record.miss.id for _, record in numbered if record.miss}
    known = await store.ledger.misses(ids)
    for number, (_, miss) in numbered:
        if (
            miss
            and (ours := known.get(miss.id))
            and (ours.signature, ours.usage) != (miss.signature, miss.usage)
        ):
            raise UsageError(f"{name}, line {number}: the ledger has another miss with the same id")
    return len(ids) - len(known)
