"""Zeroes the numbers in an answer's usage objects. It edits the text, so no other byte can change."""

import re
from collections.abc import Iterator

from proxy.dialects.jsontext import BOM, STRING, Path, object_spans

_STRING_OR_NUMBER = re.compile(STRING + rb"|(-?[0-9][0-9.eE+-]*+|NaN|-?Infinity)")
_DATA = b"data:"


def zero_plain(body: bytes) -> bytes:
    return _zeroed(body, body, {(b"usage",)})


def zero_stream(body: bytes, paths: frozenset[Path]) -> bytes:
    parts = [BOM] if body.startswith(BOM) else []
    for lines in _blocks(body.removeprefix(BOM)):
        block = b"".join(lines)
        if b'"usage"' in block:
            block = _zeroed(block, b"".join(map(_data_in_place, lines)), paths)
        parts.append(block)
    return b"".join(parts)


def _blocks(body: bytes) -> Iterator[list[bytes]]:
    lines = []
    for line in body.splitlines(keepends=True):
        lines.append(line)
        if line[0] in b"\r\n":
            yield lines
            lines = []
    yield lines


def _data_in_place(line: bytes) -> bytes:
    """The line with all but its data turned into spaces."""
    return (line[len(_DATA) :] if line.startswith(_DATA) else b"").rjust(len(line))


def _zeroed(text: bytes, json_text: bytes, paths: set[Path] | frozenset[Path]) -> bytes:
    """`json_text` is the JSON inside `text`, at the same offsets."""
    parts, copied = [], 0
    for start, end in object_spans(json_text, paths):
        for token in _STRING_OR_NUMBER.finditer(json_text, start, end):
            if token[1]:
                parts += [text[copied : token.start()], b"0"]
                copied = token.end()
    return b"".join([*parts, text[copied:]])
