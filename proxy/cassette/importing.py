"""An import: the whole file is checked first, and then committed a part at a time."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from proxy import limits
from proxy.cassette import transfer
from proxy.cassette.reading import read_lines
from proxy.cassette.records import EntryRecord, agree, context_of, with_context
from proxy.cassette.rivals import Rivals
from proxy.cassette.spool import Spool
from proxy.cassette.terms import NO_TERMS, Terms
from proxy.dialects import DIALECTS
from proxy.errors import UsageError
from proxy.util.units import now_ms
from storage.ids import new_id
from storage.interfaces import Store, StoreError
from storage.records import Event, Usage

PART_ENTRIES = 1000
PART_BYTES = 8 * limits.MIB


def _aimed_at(record: EntryRecord, upstream: str) -> EntryRecord:
    """A cassette's entries name no upstream, and a store's must."""
    if record.entry.labels.route not in DIALECTS:
        return record
    return record._replace(
        entry=with_context(record.entry, {"upstream": upstream} | context_of(record.entry))
    )


class _Claim(NamedTuple):
    """What a line says of a miss."""

    line: int
    signature: str
    usage: Usage


class Import:
    """One file on its way into one scope. Its entries wait in the spool."""

    def __init__(self, name: str, scope: str, spool: Spool) -> None:
        self._name = name
        self._scope = scope
        self._spool = spool
        self._misses: dict[bytes, _Claim] = {}
        self._settlements: list[Event] = []
        self.terms = NO_TERMS
        self.rivals = Rivals()
        self.replies = 0

    def read(self, lines: Iterable[bytes], upstream: str) -> None:
        for number, item in read_lines(lines, self._name, self._scope):
            if isinstance(item, Terms):
                self.terms += item
            elif isinstance(item, EntryRecord):
                record = _aimed_at(item, upstream)
                self.rivals.note(number, record)
                self._spool.add(record.entry.created_ms, pickle.dumps(record))
                if (miss := record.miss) and (miss.usage.cost_known or miss.id not in self._misses):
                    self._misses[miss.id] = _Claim(number, miss.signature, miss.usage)
            else:
                self.replies += 1
        if not (self._spool or self.replies):  # As when the export that fed it failed.
            raise UsageError(f"{self._name} holds no entries")

    async def count_new_misses(self, store: Store) -> int:
        """Refuses a miss that the ledger knows with other numbers: its hits would not repeat the file's.

        One whose cost only the file knows is to be settled.
        """
        ids, known = list(self._misses), 0
        for start in range(0, len(ids), PART_ENTRIES):
            for id_, ours in (await store.ledger.misses(ids[start : start + PART_ENTRIES])).items():
                line, signature, usage = self._misses[id_]
                if ours.signature != signature or not agree(ours.usage, usage):
                    raise UsageError(
                        f"{self._name}, line {line}: the ledger has another miss with the same id"
                    )
                if usage.cost_known and not ours.usage.cost_known:
                    self._settlements.append(ours.settlement(new_id(now_ms()), usage))
                known += 1
        return len(ids) - known

    async def commit(self, store: Store, advance: Callable[[int], None]) -> int:
        """Gives the number of entries that the scope lacked."""
        before = await self._size(store)
        try:
            for part in self._parts():
                await transfer.put(store, part)
                advance(len(part))
            await store.append(self._settlements)
        except StoreError as error:
            raise UsageError(f"{error}. A part may be imported; to add the rest, run this again") from None
        while await store.tidy():
            pass
        return min(await self._size(store) - before, len(self._spool))

    async def _size(self, store: Store) -> int:
        return sum(info.entries for info in await store.entries.scopes() if info.scope == self._scope)

    def _parts(self) -> Iterator[list[EntryRecord]]:
        part, size = [], 0
        for item in self._spool.in_order():
            entry, miss = pickle.loads(item)
            # Of the lines that share a miss, one may have been written after it was settled.
            part.append(EntryRecord(entry, miss and replace(miss, usage=self._misses[miss.id].usage)))
            size += len(item)
            if len(part) == PART_ENTRIES or size >= PART_BYTES:
                yield part
                part, size = [], 0
        if part:
            yield part
