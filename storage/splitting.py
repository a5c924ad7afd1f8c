"""Splits params at content-defined boundaries, so that what two requests share falls into equal pieces.

Pieces are gathered into groups in the same way, so a long text that gains a turn gains one group. A piece's
digest takes in its scope, and a group's or a text's those of its parts: no two scopes share any.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from blake3 import blake3

PIECE, GROUP, TEXT = range(3)
"""The levels. Part of the stored format."""

LEAST_BEFORE_SEAM = 256
LEAST_BEFORE_ANCHOR = 640
GROWTH = 1024
"""No piece is smaller than this share of the text before it, so the largest text has some thousands."""
PIECES_PER_GROUP = (4, 48)

_SEAM = re.compile(rb"\}(?=,\{|\],)")
"""The end of an object in a list: a message, a block of one, a tool."""
_PARITIES = bytes(byte.bit_count() % 2 for byte in range(256))
_ANCHOR = bytes([0, 0, 1, 0, 1, 1, 0, 1])
"""Eight bytes have these parities about once in 256. It does a rolling hash's job, at `find`'s speed."""


class Piece(NamedTuple):
    digest: bytes
    text: memoryview


class Group(NamedTuple):
    digest: bytes
    pieces: list[Piece]


class SplitText(NamedTuple):
    digest: bytes
    groups: list[Group]


def digest_piece(scope: str, text: bytes | memoryview) -> bytes:
    """Hash a piece with its scope. This and `digest_parts` are part of the stored format."""
    name = scope.encode()
    return blake3(b"%d %d %b" % (PIECE, len(name), name)).update(text).digest(16)


def digest_parts(level: int, parts: Iterable[bytes]) -> bytes:
    return blake3(b"%d %b" % (level, b"".join(parts))).digest(16)


def _cut_pieces(text: bytes) -> Iterator[memoryview]:
    view, parities = memoryview(text), text.translate(_PARITIES)
    start = anchor = 0
    while start < len(text):
        earliest = start + max(LEAST_BEFORE_ANCHOR, start // GROWTH)
        if anchor < earliest and (anchor := parities.find(_ANCHOR, earliest)) < 0:
            anchor = len(text)
        seam = _SEAM.search(text, start + max(LEAST_BEFORE_SEAM, start // GROWTH), anchor)
        end = seam.end() if seam else anchor
        yield view[start:end]
        start = end


def _group(pieces: Iterator[Piece]) -> Iterator[list[Piece]]:
    (least, most), group = PIECES_PER_GROUP, []
    for piece in pieces:
        group.append(piece)
        if len(group) == most or (len(group) >= least and piece.digest[0] % 8 == 0):
            yield group
            group = []
    if group:
        yield group


def split(scope: str, text: bytes) -> SplitText:
    pieces = (Piece(digest_piece(scope, part), part) for part in _cut_pieces(text))
    groups = [
        Group(digest_parts(GROUP, (piece.digest for piece in group)), group) for group in _group(pieces)
    ]
    return SplitText(digest_parts(TEXT, (group.digest for group in groups)), groups)
