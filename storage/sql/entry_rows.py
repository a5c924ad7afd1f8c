"""Packs an entry into a row, and reads it back and checks it.

An entry that only runs hold has `RUN_ONLY` before its key, so that no look-up finds it, and a tag and a
colon before its form, so that several can share a key.
"""

import json
from collections.abc import Sequence
from types import NoneType
from typing import NamedTuple
from zlib import crc32

from storage.pacing import map_paced
from storage.packing import ZstdError, pack, try_unpack, unpack, unpacked_size
from storage.records import Entry, Labels, Share, Usage
from storage.splitting import SplitText, split
from storage.sql import texts
from storage.sql.database import Database, Row, placeholders
from storage.sql.event_rows import join_settlement, read_usage, settled_columns

RUN_ONLY = b"\0"
PACKED = "packed:"
"""What format 2 put before the form of a packed entry."""
LONG_BYTES = 4096
"""From this size an answer is compressed, and params are shared."""
SHORT_BYTES = 512
"""From this size an answer is compressed if its params are long, which make its hits take longer anyway."""


class Packed(NamedTuple):
    """The columns that depend on how an entry is packed. Its answer is in `packed`, or else in `body`."""

    names: str | None
    checksum: int
    body: bytes
    packed: bytes | None
    params: bytes | None
    text: SplitText | None
    """Long params, in place of `params`."""

    def values(self) -> Row:
        return (*self[:-1], self.text and self.text.digest)


def _checksum(body: bytes, packed: bytes | None, names: str | None) -> int:
    checksum = crc32(body) if packed is None else crc32(packed, crc32(body))
    return checksum if names is None else crc32(names.encode(), checksum)


def pack_entry(entry: Entry) -> Packed:
    names = json.dumps(entry.names) if entry.names else None  # Not orjson, which refuses half an emoji.
    params, text = entry.params, None
    if entry.params_text is not None:
        if len(entry.params_text) < LONG_BYTES:
            params = pack(entry.params_text)
        else:
            params, text = None, split(entry.labels.scope, entry.params_text)
    body, packed = entry.body, None
    if len(body) >= (SHORT_BYTES if text else LONG_BYTES):
        body, packed = b"", pack(body)
    return Packed(names, _checksum(body, packed, names), body, packed, params, text)


class EntryRow(NamedTuple):
    """A row of `entries`, and from `id` on, what only reading gives: its position and its miss's numbers."""

    scope: str
    intent: str
    model: str | None
    session: str
    route: str
    caller: str | None
    upstream: str
    run: str | None
    run_id: str | None
    context: str
    content_type: str
    generation_id: str | None
    rules: str | None
    key: bytes
    form: str
    signature: bytes
    literal_signature: bytes | None
    sample: int
    miss: bytes | None
    created_ms: int
    write_order: int
    replaces: int
    share_tokens: int | None
    share_cost: int
    batch_inputs: int | None
    outdated: int | None
    names: str | None
    checksum: int | None
    body: bytes
    packed: bytes | None
    params: bytes | None
    text: bytes | None
    id: int
    tokens: int
    cost: int
    unknown: int
    list_price: int | None
    upstream_ms: int | None


COLUMNS = EntryRow._fields[: EntryRow._fields.index("id")]
_LABELS = len(Labels._fields)
_TEXTS = COLUMNS.index("key")
_TEXT_TYPES = {str, NoneType}


def row_values(key: bytes, form: str, entry: Entry, packed: Packed) -> Row:
    """Give the values of `COLUMNS`."""
    literal = entry.literal_signature
    return (
        *(*entry.labels, entry.context, entry.content_type, entry.generation_id, entry.rules),
        *(key, form, bytes.fromhex(entry.signature), literal and bytes.fromhex(literal), entry.sample),
        *(entry.miss_id, entry.created_ms, entry.write_order, int(entry.replaces)),
        *(*(entry.share or (None, None)), entry.batch_inputs or None, int(entry.outdated) or None),
        *packed.values(),
    )


def select(*, bodies: bool, params: bool) -> str:
    """Select entries, called `n`, as `EntryRow` has them. What is not asked for is NULL."""
    computed = settled_columns("m")
    computed |= {"miss": "m.id", "list_price": "m.list_price", "upstream_ms": "m.upstream_ms"}
    computed |= dict.fromkeys(() if bodies else ("checksum", "body", "packed"), "NULL")
    computed |= dict.fromkeys(() if params else ("params", "text"), "NULL")
    return f"""
        SELECT {", ".join(computed.get(name, f"n.{name}") for name in EntryRow._fields)}
        FROM entries n LEFT JOIN events m ON m.id = n.miss AND m.outcome IS NOT NULL {join_settlement("m")}"""


def _entry(row: EntryRow) -> Entry | None:
    if row.checksum is not None and row.checksum != _checksum(row.body, row.packed, row.names):
        return None
    if type(row.sample) is not int or not _TEXT_TYPES.issuperset(map(type, row[:_TEXTS])):
        return None
    run_only = len(row.key) > 32
    entry = Entry(
        Labels._make(row[:_LABELS]),
        row.signature.hex(),
        row.sample,
        row.context,
        (row.form.partition(":")[2] if run_only else row.form).removeprefix(PACKED),
        row.content_type,
        unpack(row.packed) if row.packed else row.body or b"",
        int(row.created_ms),
        row.generation_id,
        row.miss,
        None,
        int(row.write_order),
        bool(row.replaces),
        read_usage(row.tokens, row.cost, row.unknown, row.list_price) if row.miss else Usage(),
        row.upstream_ms or 0,
        row.id,
        names=tuple(json.loads(row.names)) if row.names else (),
        share=None if row.share_tokens is None else Share(int(row.share_tokens), int(row.share_cost)),
        batch_inputs=row.batch_inputs or 0,
        literal_signature=row.literal_signature.hex() if row.literal_signature else None,
        rules=row.rules,
        outdated=bool(row.outdated),
        run_only=run_only,
    )
    return entry if entry.key == row.key[-32:] else None


def read_entry(row: EntryRow) -> Entry | None:
    """Read an entry, or return None if the row is damaged. SQLite lets any column hold any type."""
    try:
        return _entry(row)
    except (TypeError, ValueError, AttributeError, ZstdError):
        return None


def size_of(row: EntryRow) -> int:
    return unpacked_size((row.body, row.packed, row.params))


class ReadResult(NamedTuple):
    position: int
    entry: Entry | None
    lost_params: bool


async def read_at(
    database: Database, positions: Sequence[int], *, bodies: bool, params: bool
) -> list[ReadResult]:
    """Read entries by position, oldest first. Say of each whether its params are damaged."""
    chosen = f"n.id IN ({placeholders(len(positions))})"
    selected, *parts = await database.read(
        (f"{select(bodies=bodies, params=params)} WHERE {chosen}", positions),
        *(texts.select_parts(f"SELECT n.text FROM entries n WHERE {chosen}", positions) if params else ()),
    )
    rows = sorted(map(EntryRow._make, selected), key=lambda row: row.id)
    wanted = {(str(row.scope), row.text) for row in rows if row.text is not None}
    shared = await texts.join_parts(wanted, *parts) if wanted else {}

    def reading(row: EntryRow) -> ReadResult:
        entry, kept = read_entry(row), row.text is not None or row.params is not None
        if entry and kept:
            entry.params_text = shared.get((row.scope, row.text or b"")) or try_unpack(row.params)
        return ReadResult(row.id, entry, bool(entry and kept and entry.params_text is None))

    return await map_paced(reading, rows, size_of)
