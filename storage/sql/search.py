"""An index that rules out most entries for a search by phrase. It holds no text, and goes with its entry.

Each entry has a Bloom filter of the 4-byte sequences in its text, and can hold a phrase only if all of the
phrase's bits are set. A turn of a conversation repeats the turn before, which is then its `base`: its filter
covers only what it adds, and it is a candidate whenever its base is. So the index grows with the new text.

Entries are indexed oldest first, well after their commit. Those that are not yet, and those whose base was
erased (the schema sets their `bits` to NULL), are always candidates.
"""

import asyncio
import struct
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from storage.records import Entry, Filter
from storage.sql import entry_rows
from storage.sql.database import Database, Row, encode
from storage.sql.selection import all_of, match_entries

ENTRIES_PER_COMMIT = 16
MOST_CANDIDATES = 20_000
"""With more, a search does better to go through the entries in order."""
MOST_PROBES = 48
RECENT_ENTRIES = 64
"""How far back a base is looked for."""
LEAST_BASE_BYTES = 2048
SEGMENT_BYTES = 1024
MOST_FILTERED_BYTES = 4 * 2**20

# The rest is part of the stored format.
PHRASE_BYTES = 128
"""Segments overlap by so much, and only so much of a phrase is looked up."""
BITS_PER_BYTE = 7
"""So that a byte is one character to SQLite's `unicode`."""
MATCHES_ALL = b"\x7f"

_LAST = "COALESCE((SELECT MAX(entry) FROM search_index), 0)"
_OUTDATED = f"SELECT entry FROM search_index WHERE bits IS NULL ORDER BY entry LIMIT {ENTRIES_PER_COMMIT}"
_UNINDEXED = f"SELECT id FROM entries WHERE id > {_LAST} ORDER BY id LIMIT {ENTRIES_PER_COMMIT}"
_ADD = """
    INSERT INTO search_index (entry, base, bits) SELECT id, ?, ? FROM entries WHERE id = ?
    ON CONFLICT (entry) DO UPDATE SET base = excluded.base, bits = excluded.bits
    WHERE search_index.bits IS NULL"""
_OUTDATE_IF_BASE_IS_GONE = """
    UPDATE search_index SET base = NULL, bits = NULL
    WHERE entry = ? AND base IS NOT NULL
    AND (SELECT 1 FROM search_index b WHERE b.entry = search_index.base) IS NULL"""


class _Indexed(NamedTuple):
    """An entry that later ones may take as their base."""

    position: int
    scope: str
    sizes: dict[int, int]
    """The length of each segment of its text, by the segment's hash."""
    size: int


def _list_grams(segments: Iterable[bytes]) -> set[int]:
    grams: set[int] = set()
    for segment in segments:
        for start in range(min(4, len(segment) - 3)):
            grams.update(struct.unpack_from(f"<{(len(segment) - start) // 4}I", segment, start))
    return grams


def _locate_bit(gram: int) -> tuple[int, int]:
    """Give a number that picks the gram's byte in a filter of any length, and its bit in that byte."""
    return gram * 2654435761 % (2**31 - 1), 1 << gram % BITS_PER_BYTE


def _make_bloom_filter(segments: list[bytes]) -> bytes:
    """Make a filter with about a quarter of its bits set."""
    if sum(map(len, segments)) > MOST_FILTERED_BYTES:
        return MATCHES_ALL
    grams = _list_grams(segments)
    bits = bytearray(size := 1 + len(grams) // 2)
    for number, bit in map(_locate_bit, grams):
        bits[number % size] |= bit
    return bytes(bits)


def _cut_segments(text: str) -> set[bytes]:
    """Cut lines so that one which grows at its end keeps its earlier segments."""
    return {
        line[start : start + SEGMENT_BYTES + PHRASE_BYTES]
        for line in encode(text).split(b"\n")
        for start in range(0, len(line), SEGMENT_BYTES)
    }


class SearchIndex:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._recent: deque[_Indexed] = deque(maxlen=RECENT_ENTRIES)

    async def narrow(self, where: Filter, phrase: str) -> Filter:
        grams = sorted(_list_grams([encode(phrase)[:PHRASE_BYTES]]))
        if not grams:
            return where
        probes = " AND ".join(
            f"unicode(substr(bits, {number} % length(bits) + 1, 1)) & {bit} <> 0"
            for number, bit in sorted(map(_locate_bit, grams))[:MOST_PROBES]
        )
        matches, args = all_of(match_entries(where, by_scope=False))
        query = f"""
            WITH RECURSIVE found (entry) AS (
                SELECT entry FROM search_index WHERE bits IS NULL OR ({probes})
                UNION SELECT i.entry FROM found CROSS JOIN search_index i WHERE i.base = found.entry)
            SELECT n.id FROM found CROSS JOIN entries n WHERE n.id = found.entry AND {matches}
            UNION ALL SELECT n.id FROM entries n WHERE n.id > {_LAST} AND {matches}
            LIMIT {MOST_CANDIDATES}"""
        (rows,) = await self._database.read((query, [*args, *args]))
        if len(rows) == MOST_CANDIDATES:
            return where
        return replace(where, positions=sorted(position for (position,) in rows))

    async def index(self, text_of: Callable[[Entry], str]) -> bool:
        if rows := await self._database.lookup(_OUTDATED):
            self._recent.clear()  # A base must come before the entries that build on it.
        elif not (rows := await self._database.lookup(_UNINDEXED)):
            return False
        read = await entry_rows.read_at(self._database, [id_ for (id_,) in rows], bodies=True, params=True)
        made = await asyncio.to_thread(lambda: [self._row(at, entry, text_of) for at, entry, _ in read])
        await self._database.write(
            *((_ADD, args) for args in made),
            *((_OUTDATE_IF_BASE_IS_GONE, (at,)) for base, _, at in made if base),
            flush=False,
        )
        return True

    def _row(self, position: int, entry: Entry | None, text_of: Callable[[Entry], str]) -> Row:
        """Make an entry's row of the index: its base entry, its Bloom filter and its position."""
        if entry is None:
            return None, MATCHES_ALL, position
        segments = _cut_segments(text_of(entry))
        sizes = {hash(segment): len(segment) for segment in segments}
        indexed = _Indexed(position, entry.labels.scope, sizes, sum(sizes.values()))
        base = self._pick_base(indexed)
        if indexed.size >= LEAST_BASE_BYTES:
            self._recent.append(indexed)
        bits = _make_bloom_filter(
            [segment for segment in segments if not base or hash(segment) not in base.sizes]
        )
        return base and base.position, bits, position

    def _pick_base(self, entry: _Indexed) -> _Indexed | None:
        """Pick the recent entry that shares the most text with this one, if that is most of its own.

        It must have fewer segments, or unrelated requests with one system prompt would form a long chain.
        """
        base, most = None, 0
        for other in list(self._recent):
            if (
                other.position < entry.position
                and other.scope == entry.scope
                and len(other.sizes) < len(entry.sizes)
            ):
                shared = sum(other.sizes[key] for key in other.sizes.keys() & entry.sizes.keys())
                if shared >= max(most, other.size // 2):
                    base, most = other, shared
        return base
