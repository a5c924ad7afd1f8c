"""Packs entries and commits them."""

import contextlib
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from functools import partial

from storage.interfaces import RecordRefusedError
from storage.pacing import paced
from storage.records import Entry, Labels
from storage.sql import texts
from storage.sql.database import Database, Row, Statement, marks
from storage.sql.entry_rows import PACKED, Packed, pack_entry
from storage.sql.removals import removal

_COLUMNS = (
    *(
        "key",
        *Labels._fields[:6],
        "signature",
        "sample",
        "context",
        "miss",
        "created_ms",
        "asked_us",
        "replaces",
    ),
    *("content_type", "generation_id", "share_tokens", "share_cost", "batch_inputs", *Packed._fields),
)
_INSERT = f"""
    INSERT INTO entries ({", ".join(_COLUMNS)}) SELECT {marks(len(_COLUMNS))} WHERE NOT EXISTS (
        SELECT 1 FROM entries WHERE key = ? AND (form IN (?, ?) OR (replaces = 1 AND asked_us > ?)))"""
# A server of format 1 may have stored its own answer beside a packed one. Both stay as they are.
_REPACK = f"""
    UPDATE entries SET {", ".join(f"{name} = ?" for name in Packed._fields)}
    WHERE id = ? AND text IS NULL AND NOT EXISTS (
        SELECT 1 FROM entries twin WHERE twin.key = entries.key AND twin.form = ? AND twin.id <> entries.id)
    RETURNING 'repacked'"""

Pair = tuple[Entry, Packed]


def _insertion(entry: Entry, packed: Packed) -> Statement:
    return _INSERT, (
        entry.key,
        *entry.labels[:6],
        bytes.fromhex(entry.signature),
        entry.sample,
        entry.context,
        entry.miss_id,
        entry.created_ms,
        entry.asked_us,
        int(entry.replaces),
        entry.content_type,
        entry.generation_id,
        *(entry.share or (None, None)),
        entry.batch_inputs or None,
        *packed.values(),
        *(entry.key, entry.form, PACKED + entry.form, entry.asked_us),
    )


def _repacking(entry: Entry, packed: Packed) -> Statement:
    return _REPACK, (*packed.values(), entry.position, packed.form)


def _waves(pairs: Sequence[Pair]) -> Iterator[Collection[Pair]]:
    """Stretches in which no key repeats. Like statements of one stand together, and share a round trip."""
    wave: dict[bytes, Pair] = {}
    for pair in pairs:
        if pair[0].key in wave:
            yield wave.values()
            wave = {}
        wave[pair[0].key] = pair
    yield wave.values()


async def _with_texts(
    statement: Callable[[Entry, Packed], Statement], pairs: Collection[Pair], held: Collection[bytes]
) -> list[Statement]:
    shared = [packed.text for _, packed in pairs if packed.text]
    additions = await texts.additions(shared, held) if shared else []
    return [*additions, *(statement(*pair) for pair in pairs), *texts.leftovers(shared)]


class EntryWriter:
    """Writes entries in one transaction with their events."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._packing = 0
        self.damaged: dict[bytes, int] = {}
        """By key, the positions of damaged rows that a look-up met. The key's next answer takes its place."""

    @property
    def busy(self) -> bool:
        return self._packing > 0

    async def add(self, entries: Sequence[Entry], first: Sequence[Statement]) -> None:
        """In one transaction, after the statements that come first."""
        pairs = await self._pack(entries)
        damaged = {entry.key: self.damaged[entry.key] for entry in entries if entry.key in self.damaged}

        async def statements(held: Collection[bytes]) -> list[Statement]:
            made = [*first, *removal("id = ?", [(position,) for position in damaged.values()])]
            for wave in _waves(pairs):
                replaced = [(entry.key, entry.asked_us) for entry, _ in wave if entry.replaces]
                made += removal("key = ? AND asked_us < ?", replaced)
                made += await _with_texts(_insertion, wave, held)
            return made

        # What an entry replaces may be the last user of its runs.
        await self._commit(statements, [pair for pair in pairs if not pair[0].replaces])
        for key in damaged:
            self.damaged.pop(key, None)

    async def repack(self, entries: Sequence[Entry]) -> int:
        """Rewrite stored entries where they are, if that shares or compresses anything, and say how many."""
        pairs = [
            (entry, packed) for entry, packed in await self._pack(entries) if packed.packed or packed.text
        ]
        if not pairs:
            return 0
        return sum(map(len, await self._commit(partial(_with_texts, _repacking, pairs), pairs)))

    @contextlib.contextmanager
    def _at_work(self) -> Iterator[None]:
        self._packing += 1
        try:
            yield
        finally:
            self._packing -= 1

    async def _pack(self, entries: Sequence[Entry]) -> list[Pair]:
        with self._at_work():
            return await paced(lambda entry: (entry, pack_entry(entry)), entries, lambda entry: entry.size)

    async def _commit(
        self, statements: Callable[[Collection[bytes]], Awaitable[list[Statement]]], pairs: Sequence[Pair]
    ) -> list[Sequence[Row]]:
        """First without the runs that the store holds. If one was erased meanwhile, then with all."""

        async def attempt(held: Collection[bytes]) -> list[Sequence[Row]]:
            with self._at_work():
                made = await statements(held)
            return await self._database.write(*made)

        if held := await texts.held_runs(self._database, [packed.text for _, packed in pairs if packed.text]):
            with contextlib.suppress(RecordRefusedError):
                return await attempt(held)
        return await attempt(())
