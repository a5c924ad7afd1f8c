"""Long params, kept as shared pieces. Each text, run and piece has a row in `texts`, with its parts' ids.

The schema's triggers count each row's users, and erase whatever loses its last. The bytes are in `pieces`,
where counting does not rewrite them.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

from storage.pacing import paced
from storage.packing import pack, unpack_if_whole, unpacked_size
from storage.splitting import PIECE, RUN, TEXT, Piece, Run, Text, piece_digest, whole_digest
from storage.sql.database import Database, Row, Statement, inserts, lookup_each

ROWS_PER_INSERT = 32
JOINING_BYTES = 1024
"""What copying a run counts as, for pacing."""

_ID = "(SELECT id FROM texts WHERE digest = ?)"
_LIST_PIECES = "INSERT INTO texts (digest, level) VALUES {} ON CONFLICT DO NOTHING"
_ADD_PIECES = "INSERT INTO pieces (id, packed) VALUES {} ON CONFLICT DO NOTHING"


async def held_runs(database: Database, texts: Iterable[Text]) -> set[bytes]:
    """Those that need not be sent. A text's last run is seldom held, and not worth a trip."""
    digests = {run.digest for text in texts for run in text.runs[:-1]}
    rows = await lookup_each(database, "SELECT digest FROM texts WHERE digest IN ({})", digests)
    return {digest for (digest,) in rows}


def _whole_addition(level: int, digest: bytes, parts: Sequence[Piece] | Sequence[Run]) -> Statement:
    ids = ",".join([f"({_ID})"] * len(parts))
    return (
        f"""INSERT INTO texts (digest, level, part_ids)
            SELECT ?, {level}, json_group_array(column1) FROM (VALUES {ids}) ids
            WHERE TRUE ON CONFLICT (digest) DO NOTHING""",
        [digest, *(part.digest for part in parts)],
    )


async def additions(texts: Collection[Text], held: Collection[bytes]) -> list[Statement]:
    """The database refuses these if a run that was held has been erased since."""
    runs = {run.digest: run.pieces for text in texts for run in text.runs if run.digest not in held}
    pieces = dict(chain.from_iterable(runs.values()))
    rows = await paced(
        lambda digest: (digest, pack(pieces[digest])), pieces, lambda digest: len(pieces[digest])
    )
    return [
        *inserts(_LIST_PIECES, f"(?, {PIECE})", [row[:1] for row in rows], ROWS_PER_INSERT),
        *inserts(_ADD_PIECES, f"({_ID}, ?)", rows, ROWS_PER_INSERT),
        *(_whole_addition(RUN, *run) for run in runs.items()),
        *(_whole_addition(TEXT, *text) for text in texts),
    ]


def leftovers(texts: Iterable[Text]) -> list[Statement]:
    """These erase the texts that were added for an entry which was then not taken."""
    return [("DELETE FROM texts WHERE digest = ? AND uses = 0", (text.digest,)) for text in texts]


def reads(digests: str, args: Sequence[object]) -> list[Statement]:
    """For `put_together`: the runs of the texts that a query names, and the pieces of those."""
    runs = f"FROM texts t CROSS JOIN parts r WHERE r.whole = t.id AND t.digest IN ({digests})"
    packed = "(SELECT packed FROM pieces WHERE id = p.part)"
    return [
        (f"SELECT t.digest, r.place, r.part {runs}", args),
        (f"SELECT p.whole, p.place, {packed} FROM parts p WHERE p.whole IN (SELECT r.part {runs})", args),
    ]


def _grouped(rows: Iterable[Row]) -> defaultdict[Any, list[Any]]:
    """From rows of a whole, a place and a part."""
    parts = defaultdict(list)
    for whole, _, part in sorted(rows, key=itemgetter(1)):
        parts[whole].append(part)
    return parts


async def put_together(
    wanted: Collection[tuple[str, bytes]], runs: Iterable[Row], pieces: Iterable[Row]
) -> dict[tuple[str, bytes], bytes]:
    """By scope and digest, those of the texts that are whole."""
    runs_of, pieces_of = _grouped(runs), _grouped(pieces)

    def unpack_run(key: tuple[str, int]) -> tuple[bytes, bytes]:
        scope, run = key
        texts = [unpack_if_whole(packed) or b"" for packed in pieces_of[run]]
        return whole_digest(RUN, (piece_digest(scope, text) for text in texts)), b"".join(texts)

    def join(key: tuple[str, bytes]) -> bytes | None:
        scope, digest = key
        parts = [unpacked[scope, run] for run in runs_of[digest]]
        is_whole = whole_digest(TEXT, (part for part, _ in parts)) == digest
        return b"".join([text for _, text in parts]) if is_whole else None

    keys = {(scope, run) for scope, digest in wanted for run in runs_of[digest]}
    each_run = await paced(unpack_run, keys, lambda key: unpacked_size(pieces_of[key[1]]))
    unpacked = dict(zip(keys, each_run, strict=True))
    joined = await paced(join, wanted, lambda key: JOINING_BYTES * len(runs_of[key[1]]))
    return {key: text for key, text in zip(wanted, joined, strict=True) if text}
