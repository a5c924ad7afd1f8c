"""Counts the values in a JSON text without building them."""

from collections.abc import Iterator

from proxy.limits import KIB, MAX_JSON_VALUES

PIECE_BYTES = 256 * KIB


def has_more_values(text: bytes, most: int) -> bool:
    """Whether the text holds more than `most` values. Objects and arrays count, and keys do not."""
    # Each value but the outermost follows a comma or an opening bracket, so takes two bytes or more.
    if len(text) <= 2 * most or _marks(text) < most:
        return False
    values, last = 1, b""
    for piece in _structure(text):
        solid = last + piece
        last = solid[-1:]  # It is counted with the next piece, which may close it at once.
        values += _marks(solid[:-1]) - solid.count(b"[]") - solid.count(b"{}")
        if values > most:
            return True
    return False


def is_too_intricate(answer: bytes) -> bool:
    """Whether an answer has more objects and arrays than a request may have values.

    Its numbers do not count: they take less memory, and a large batch of vectors has more.
    """
    most = MAX_JSON_VALUES
    if len(answer) <= 2 * most or _openings(answer) <= most:
        return False
    return sum(map(_openings, _structure(answer))) > most


def _openings(text: bytes) -> int:
    return text.count(b"[") + text.count(b"{")


def _marks(text: bytes) -> int:
    return text.count(b",") + _openings(text)


def _structure(text: bytes) -> Iterator[bytes]:
    """The text in pieces, less its whitespace and all that is inside its strings."""
    in_string, escape = False, b""
    for start in range(0, len(text), PIECE_BYTES):
        piece = (escape + text[start : start + PIECE_BYTES]).replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" if piece.endswith(b"\\") else b""
        parts = piece.split(b'"')
        yield b'"' * in_string + b'"'.join(parts[in_string::2]).translate(None, b" \t\r\n")
        in_string ^= len(parts) % 2 == 0
