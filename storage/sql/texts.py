"""Long params, kept as shared pieces: a text lists its runs in `parts`, and a run its pieces.

The schema's triggers count the entries that use a text, and erase whatever loses its last user.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from typing import Any

from storage.pacing import paced
from storage.packing import pack, unpack_if_whole, unpacked_size
from storage.splitting import PIECE, RUN, TEXT, Piece, Text, piece_digest, whole_digest
from storage.sql.database import Database, Row, Statement, lookup_each, slices

ROWS_PER_INSERT = 32
JOINING_BYTES = 1024
"""What copying a run counts as, for pacing."""


async def held_runs(database: Database, texts: Iterable[Text]) -> set[bytes]:
    """Those that need not be sent. A text's last run is seldom held, and not worth a trip."""
    digests = {run.digest for text in texts for run in text.runs[:-1]}
    rows = await lookup_each(database, "SELECT digest FROM texts WHERE digest IN ({})", digests)
    return {digest for (digest,) in rows}


@lru_cache(maxsize=256)
def _link(count: int) -> str:
    places = ",".join(f"({place}, (SELECT id FROM texts WHERE digest = ?))" for place in range(count))
    return f"""
        INSERT INTO parts (whole, place, part)
        SELECT t.id, places.column1, places.column2 FROM texts t CROSS JOIN (VALUES {places}) places
        WHERE t.digest = ? AND NOT EXISTS (SELECT 1 FROM parts WHERE whole = t.id)"""


def _piece_row(piece: Piece) -> Row:
    return piece.digest, PIECE, pack(piece.text)


async def additions(texts: Collection[Text], held: Collection[bytes]) -> list[Statement]:
    """The database refuses these if a run that was held has been erased since."""
    runs = {run.digest: run.pieces for text in texts for run in text.runs if run.digest not in held}
    pieces = {piece.digest: piece for piece in chain.from_iterable(runs.values())}
    wholes = {(digest, RUN): [piece.digest for piece in parts] for digest, parts in runs.items()}
    wholes |= {(text.digest, TEXT): [run.digest for run in text.runs] for text in texts}
    rows = await paced(_piece_row, pieces.values(), lambda piece: len(piece.text))
    rows += [(*whole, None) for whole in wholes]
    return [
        *(
            (
                f"INSERT INTO texts (digest, level, packed) VALUES {','.join(['(?,?,?)'] * len(some))} "
                "ON CONFLICT (digest) DO NOTHING",
                list(chain.from_iterable(some)),
            )
            for some in slices(rows, ROWS_PER_INSERT)
        ),
        *((_link(len(parts)), [*parts, digest]) for (digest, _), parts in wholes.items()),
    ]


def leftovers(texts: Iterable[Text]) -> list[Statement]:
    """These erase the texts that were added for an entry which was then not taken."""
    return [("DELETE FROM texts WHERE digest = ? AND uses = 0", (text.digest,)) for text in texts]


def reads(digests: str, args: Sequence[object]) -> list[Statement]:
    """For `put_together`: the runs of the texts that a query names, and the pieces of those."""
    runs = f"FROM texts t CROSS JOIN parts r WHERE r.whole = t.id AND t.digest IN ({digests})"
    pieces = f"FROM parts p CROSS JOIN texts x WHERE x.id = p.part AND p.whole IN (SELECT r.part {runs})"
    return [
        (f"SELECT t.digest, r.place, r.part {runs}", args),
        (f"SELECT p.whole, p.place, x.packed {pieces}", args),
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
