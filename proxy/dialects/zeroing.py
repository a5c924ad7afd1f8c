"""Zeroes the numbers in an answer's usage objects. It edits the text, so no other byte can change."""

import re

from proxy.dialects.jsontext import STRING, Path, object_spans
from proxy.dialects.shape import Shape, Sniffer, shape_of
from proxy.dialects.sse import WholeBlocks, blocks, data_in_place

_STRING_OR_NUMBER = re.compile(STRING + rb"|(-?[0-9][0-9.eE+-]*+|NaN|-?Infinity)")


def zero_usage(body: bytes, content_type: str, paths: frozenset[Path]) -> bytes:
    """`paths` say where an event has usage. Bare audio and text have none, whatever their bytes spell."""
    match shape_of(body, content_type):
        case Shape.JSON:
            return _zero_plain(body)
        case Shape.STREAM:
            return _zero_stream(body, paths)
        case Shape.RAW:
            return body


def _zero_plain(body: bytes) -> bytes:
    return _zeroed(body, body, {(b"usage",)})


def _zero_stream(body: bytes, paths: frozenset[Path]) -> bytes:
    return b"".join(
        _zeroed(block, data_in_place(block), paths) if b'"usage"' in block else block
        for block in blocks(body)
    )


class LiveZeroing:
    """Zeroes the usage of an answer as it arrives: a stream an event at a time, a plain one at its end."""

    def __init__(self, paths: frozenset[Path], content_type: str) -> None:
        self._paths = paths
        self._content_type = content_type
        self._sniffer = Sniffer(content_type)
        self._shape: Shape | None = None
        self._stream = WholeBlocks()
        self._held = bytearray()

    def feed(self, piece: bytes) -> bytes:
        """What can go out now."""
        self._shape = self._shape or self._sniffer.feed(piece)
        if self._shape is None and not self._held and piece.isspace():
            return piece
        self._held += piece
        if self._shape is None or self._shape is Shape.JSON:
            return b""
        piece = bytes(self._held)
        self._held.clear()
        return piece if self._shape is Shape.RAW else _zero_stream(self._stream.feed(piece), self._paths)

    def finish(self, end: bytes) -> bytes:
        """All that is left, once `end` is added."""
        if self._shape is Shape.STREAM:
            return _zero_stream(self._stream.rest() + end, self._paths)
        if self._shape is Shape.RAW:
            return end
        return zero_usage(bytes(self._held + end), self._content_type, self._paths)


def _zeroed(text: bytes, json_text: bytes, paths: set[Path] | frozenset[Path]) -> bytes:
    """`json_text` is the JSON inside `text`, at the same offsets."""
    parts, copied = [], 0
    for start, end in object_spans(json_text, paths):
        for token in _STRING_OR_NUMBER.finditer(json_text, start, end):
            if token[1]:
                parts += [text[copied : token.start()], b"0"]
                copied = token.end()
    return b"".join([*parts, text[copied:]])
