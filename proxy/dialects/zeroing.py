"""Zeroes the numbers in an answer's usage objects. It edits the text, so no other byte can change."""

import re

from proxy.dialects.jsontext import STRING, Path, object_spans
from proxy.dialects.sse import WholeBlocks, blocks, data_in_place

_STRING_OR_NUMBER = re.compile(STRING + rb"|(-?[0-9][0-9.eE+-]*+|NaN|-?Infinity)")


def zero_plain(body: bytes) -> bytes:
    return _zeroed(body, body, {(b"usage",)})


def zero_stream(body: bytes, paths: frozenset[Path]) -> bytes:
    return b"".join(
        _zeroed(block, data_in_place(block), paths) if b'"usage"' in block else block
        for block in blocks(body)
    )


class LiveZeroing:
    """Zeroes the usage of an answer as it arrives: a stream an event at a time, a plain one at its end."""

    def __init__(self, paths: frozenset[Path], *, streamed: bool) -> None:
        self._paths = paths
        self._stream = WholeBlocks() if streamed else None
        self._plain = bytearray()

    def feed(self, piece: bytes) -> bytes:
        """What can go out now."""
        if self._stream:
            return zero_stream(self._stream.feed(piece), self._paths)
        if not self._plain and piece.isspace():
            return piece
        self._plain += piece
        return b""

    def finish(self, end: bytes) -> bytes:
        """All that is left, once `end` is added."""
        if self._stream:
            return zero_stream(self._stream.rest() + end, self._paths)
        return zero_plain(bytes(self._plain + end))


def _zeroed(text: bytes, json_text: bytes, paths: set[Path] | frozenset[Path]) -> bytes:
    """`json_text` is the JSON inside `text`, at the same offsets."""
    parts, copied = [], 0
    for start, end in object_spans(json_text, paths):
        for token in _STRING_OR_NUMBER.finditer(json_text, start, end):
            if token[1]:
                parts += [text[copied : token.start()], b"0"]
                copied = token.end()
    return b"".join([*parts, text[copied:]])
