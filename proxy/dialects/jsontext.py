"""JSON as upstreams really send it: reading values of any shape, and finding them in the text."""

import json
import re
from collections.abc import Container, Iterator
from typing import Any, NoReturn

import orjson

from proxy.dialects.value_count import is_too_intricate

Json = dict[str, Any]
Path = tuple[bytes, ...]
"""The keys that lead to a value, from the top."""

BOM = b"\xef\xbb\xbf"
STRING = rb'"(?:[^"\\]++|\\.)*+"?'
"""Matches a string that never closes too, so that no search goes over the same bytes twice."""
_TOKEN = re.compile(STRING + rb"|[{}\[\]]")
_QUICK_BYTES = 4 * 2**20


def _quick_load(text: bytes | bytearray) -> Any:
    """orjson reserves over ten times a text's size, which a cap on memory may not allow."""
    if len(text) > _QUICK_BYTES:
        raise orjson.JSONDecodeError("too long", "", 0)
    return orjson.loads(text)


def load_object(text: bytes) -> Json | None:
    """The object that the text holds, or None if it holds anything else, or too much to build."""
    try:
        value = _quick_load(text)
    except orjson.JSONDecodeError:
        if is_too_intricate(text):
            return None
        # orjson refuses half a surrogate pair and numbers out of range, which clients take.
        try:
            value = json.loads(text.decode(), parse_int=float)
        except (ValueError, RecursionError):
            return None
    return value if isinstance(value, dict) else None


def refuse(text: str) -> NoReturn:
    raise ValueError(text)


def parses(text: bytes | bytearray) -> bool:
    try:
        _quick_load(text)
    except orjson.JSONDecodeError:
        try:
            json.loads(text.decode(), parse_int=float, parse_constant=refuse)
        except (ValueError, RecursionError):
            return False
    return True


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def with_halves_joined(text: str) -> str:
    """The text with each pair of surrogates as the one character that a client makes of it."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def index_of(item: Json, default: int, field: str = "index") -> float:
    index = item.get(field)
    return index if isinstance(index, int | float) else default


def object_spans(text: bytes, paths: Container[Path]) -> Iterator[tuple[int, int]]:
    """Where the objects at these paths (one or two keys long) start and end, in valid JSON."""
    keys: list[bytes] = []
    starts: list[int] = []
    key = b""
    for token in _TOKEN.finditer(text):
        mark = token[0]
        if mark in (b"{", b"["):
            keys.append(key)
            starts.append(token.start())
            key = b""
        elif mark not in (b"}", b"]"):
            key = mark[1:-1]
        elif keys:
            if mark == b"}" and len(keys) <= 3 and tuple(keys[1:]) in paths:
                yield starts[-1], token.end()
            del keys[-1], starts[-1]
            key = b""


def closing_brace(piece: bytes, offset: int, before: int | None) -> int | None:
    """Where the `}` is that a text ends in, whitespace aside, once this piece is added at `offset`."""
    solid = piece.rstrip()
    if not solid:
        return before
    return offset + len(solid) - 1 if solid.endswith(b"}") else None
