"""An entry as a row: how it is packed, and how it is read back and checked.

A server of format 1 may still be reading the table, and serves `body` to whoever asks for `form`. So a row
that it would get wrong has a form that nobody asks for. Its deletes and refreshes still reach that row.
"""

import json
from collections.abc import Sequence
from types import NoneType
from typing import NamedTuple
from zlib import crc32

from storage.pacing import paced
from storage.packing import ZstdError, pack, unpack, unpack_if_whole, unpacked_size
from storage.records import Entry, Labels, Share, Usage
from storage.splitting import Text, split
from storage.sql import texts
from storage.sql.database import Database, Row, marks
from storage.sql.rows import label_columns, read_usage, settled_usage, settlement_join

PACKED = "packed:"
"""Stands before such a form. Part of the stored format."""
ARTIFACTS = "decisions"
"""The route on which such a server serves any form. Its answers are never packed."""
LEAST_PACKED_BYTES = 512
LEAST_SHARED_BYTES = 4096


class Packed(NamedTuple):
    """The columns that depend on how an entry is packed. Its answer is in `packed`, or else in `body`."""

    form: str
    names: str | None
    checksum: int
    body: bytes
    packed: bytes | None
    params: bytes | None
    text: Text | None
    """In place of `params`."""

    def values(self) -> Row:
        return (*self[:-1], self.text and self.text.digest)


def _checksum(body: bytes, packed: bytes | None, names: str | None) -> int:
    checksum = crc32(body) if packed is None else crc32(packed, crc32(body))
    return checksum if names is None else crc32(names.encode(), checksum)


def pack_entry(entry: Entry) -> Packed:
    body, packed = entry.body, None
    if len(body) >= LEAST_PACKED_BYTES and entry.labels.route != ARTIFACTS:
        body, packed = b"", pack(body)
    names = json.dumps(entry.names) if entry.names else None  # Not orjson, which refuses half an emoji.
    params, text = entry.params, None
    if entry.params_text is not None:
        if len(entry.params_text) < LEAST_SHARED_BYTES:
            params = pack(entry.params_text)
        else:
            params, text = None, split(entry.labels.scope, entry.params_text)
    form = PACKED + entry.form if packed or names else entry.form
    return Packed(form, names, _checksum(body, packed, names), body, packed, params, text)


KEY, POSITION, _BODY, _PARAMS, _TEXT = -7, -6, -4, -2, -1
"""Places in a row that `select` gives."""


def select(*, bodies: bool, params: bool) -> str:
    return f"""
        SELECT {label_columns("n")}, n.signature, n.sample, n.context, n.form, n.content_type, n.created_ms,
               n.generation_id, m.id, n.asked_us, n.replaces, {settled_usage("m")}, m.upstream_ms,
               n.names, n.share_tokens, n.share_cost, n.batch_inputs, n.key, n.id,
               {"n.checksum, n.body, n.packed" if bodies else "NULL, NULL, NULL"},
               {"n.params, n.text" if params else "NULL, NULL"}
        FROM entries n LEFT JOIN events m ON m.id = n.miss AND m.outcome IS NOT NULL {settlement_join("m")}"""


def _entry(row: Row) -> Entry | None:
    signature, sample, context, form, content_type, created_ms, generation_id, miss = row[6:14]
    asked_us, replaces, tokens, cost, unknown, upstream_ms, names, share_tokens, share_cost = row[14:23]
    batch_inputs, key, position, checksum, body, packed, params, _ = row[23:]
    if checksum is not None and checksum != _checksum(body, packed, names):
        return None
    texts_in_row = (*row[:6], context, content_type, generation_id)
    if type(sample) is not int or not {str, NoneType}.issuperset(map(type, texts_in_row)):
        return None
    entry = Entry(
        Labels(*row[:6]),
        signature.hex(),
        sample,
        context,
        form.removeprefix(PACKED),
        content_type,
        unpack(packed) if packed else body or b"",
        int(created_ms),
        generation_id,
        miss,
        params,
        int(asked_us),
        bool(replaces),
        read_usage(tokens, cost, unknown) if miss else Usage(),
        upstream_ms or 0,
        position,
        names=tuple(json.loads(names)) if names else (),
        share=None if share_tokens is None else Share(int(share_tokens), int(share_cost)),
        batch_inputs=batch_inputs or 0,
    )
    return entry if entry.key == key else None


def read_entry(row: Row) -> Entry | None:
    """None if the row is damaged. SQLite lets any column hold a value of any type."""
    try:
        return _entry(row)
    except (TypeError, ValueError, AttributeError, ZstdError):
        return None


def size_of(row: Row) -> int:
    return unpacked_size(row[_BODY:])


class Reading(NamedTuple):
    """What came of reading one row."""

    position: int
    entry: Entry | None
    lost_params: bool


async def read_at(
    database: Database, positions: Sequence[int], *, bodies: bool, params: bool
) -> list[Reading]:
    """Oldest first. Params come as text, and packed too if that is how the row has them."""
    chosen = f"n.id IN ({marks(len(positions))})"
    rows, *parts = await database.read(
        (f"{select(bodies=bodies, params=params)} WHERE {chosen}", positions),
        *(texts.reads(f"SELECT n.text FROM entries n WHERE {chosen}", positions) if params else ()),
    )
    wanted = {(str(row[0]), row[_TEXT]) for row in rows if row[_TEXT] is not None}
    shared = await texts.put_together(wanted, *parts) if wanted else {}

    def reading(row: Row) -> Reading:
        entry, kept = read_entry(row), row[_TEXT] is not None or row[_PARAMS] is not None
        if entry and kept:
            entry.params_text = shared.get((row[0], row[_TEXT])) or unpack_if_whole(row[_PARAMS])
        return Reading(row[POSITION], entry, bool(entry and kept and entry.params_text is None))

    return await paced(reading, sorted(rows, key=lambda row: row[POSITION]), size_of)
