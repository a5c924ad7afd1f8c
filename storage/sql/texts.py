"""Keeps long params as shared pieces. Each text, group and piece has a row in `texts`, with its parts' ids.

The schema's triggers count each row's users, and erase whatever loses its last. The bytes are in `pieces`,
where counting does not rewrite them.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

from storage.pacing import map_paced
from storage.packing import pack, try_unpack, unpacked_size
from storage.splitting import GROUP, PIECE, TEXT, Group, Piece, SplitText, digest_parts, digest_piece
from storage.sql.database import Database, Row, Statement, inserts, lookup_each

ROWS_PER_INSERT = 32
JOINING_BYTES = 1024
"""What copying a group counts as, for pacing."""

_ID = "(SELECT id FROM texts WHERE digest = ?)"
_LIST_PIECES = "INSERT INTO texts (digest, level) VALUES {} ON CONFLICT DO NOTHING"
_ADD_PIECES = "INSERT INTO pieces (id, packed) VALUES {} ON CONFLICT DO NOTHING"


async def find_held_groups(database: Database, texts: Iterable[SplitText]) -> set[bytes]:
    """Find the groups that need not be sent. A text's last group is seldom held, and not worth a trip."""
    digests = {group.digest for text in texts for group in text.groups[:-1]}
    rows = await lookup_each(database, "SELECT digest FROM texts WHERE digest IN ({})", digests)
    return {digest for (digest,) in rows}


def _insert_part_list(level: int, digest: bytes, parts: Sequence[Piece] | Sequence[Group]) -> Statement:
    ids = ",".join([f"({_ID})"] * len(parts))
    return (
        f"""INSERT INTO texts (digest, level, part_ids)
            SELECT ?, {level}, json_group_array(column1) FROM (VALUES {ids}) ids
            WHERE TRUE ON CONFLICT (digest) DO NOTHING""",
        [digest, *(part.digest for part in parts)],
    )


async def insert_texts(texts: Collection[SplitText], held: Collection[bytes]) -> list[Statement]:
    """Add texts. The database refuses these statements if a group that was held has been erased since."""
    groups = {
        group.digest: group.pieces for text in texts for group in text.groups if group.digest not in held
    }
    pieces = dict(chain.from_iterable(groups.values()))
    rows = await map_paced(
        lambda digest: (digest, pack(pieces[digest])), pieces, lambda digest: len(pieces[digest])
    )
    return [
        *inserts(_LIST_PIECES, f"(?, {PIECE})", [row[:1] for row in rows], ROWS_PER_INSERT),
        *inserts(_ADD_PIECES, f"({_ID}, ?)", rows, ROWS_PER_INSERT),
        *(_insert_part_list(GROUP, *group) for group in groups.items()),
        *(_insert_part_list(TEXT, *text) for text in texts),
    ]


def delete_unused(texts: Iterable[SplitText]) -> list[Statement]:
    """Erase the texts that were added for an entry which was then not taken."""
    return [("DELETE FROM texts WHERE digest = ? AND uses = 0", (text.digest,)) for text in texts]


def select_parts(digests: str, args: Sequence[object]) -> list[Statement]:
    """Select, for `join_parts`, the groups of the texts that a query names, and the pieces of those."""
    groups = f"FROM texts t CROSS JOIN parts r WHERE r.whole = t.id AND t.digest IN ({digests})"
    packed = "(SELECT packed FROM pieces WHERE id = p.part)"
    return [
        (f"SELECT t.digest, r.place, r.part {groups}", args),
        (f"SELECT p.whole, p.place, {packed} FROM parts p WHERE p.whole IN (SELECT r.part {groups})", args),
    ]


def _group_parts(rows: Iterable[Row]) -> defaultdict[Any, list[Any]]:
    """List each owner's parts in order, from rows of an owner, a place and a part."""
    parts = defaultdict(list)
    for whole, _, part in sorted(rows, key=itemgetter(1)):
        parts[whole].append(part)
    return parts


async def join_parts(
    wanted: Collection[tuple[str, bytes]], groups: Iterable[Row], pieces: Iterable[Row]
) -> dict[tuple[str, bytes], bytes]:
    """Rebuild texts, by scope and digest. One that fails its digest is left out."""
    groups_of, pieces_of = _group_parts(groups), _group_parts(pieces)

    def unpack_group(key: tuple[str, int]) -> tuple[bytes, bytes]:
        scope, group = key
        texts = [try_unpack(packed) or b"" for packed in pieces_of[group]]
        return digest_parts(GROUP, (digest_piece(scope, text) for text in texts)), b"".join(texts)

    def join(key: tuple[str, bytes]) -> bytes | None:
        scope, digest = key
        parts = [unpacked[scope, group] for group in groups_of[digest]]
        is_whole = digest_parts(TEXT, (part for part, _ in parts)) == digest
        return b"".join([text for _, text in parts]) if is_whole else None

    keys = {(scope, group) for scope, digest in wanted for group in groups_of[digest]}
    each_group = await map_paced(unpack_group, keys, lambda key: unpacked_size(pieces_of[key[1]]))
    unpacked = dict(zip(keys, each_group, strict=True))
    joined = await map_paced(join, wanted, lambda key: JOINING_BYTES * len(groups_of[key[1]]))
    return {key: text for key, text in zip(wanted, joined, strict=True) if text}
