"""Computes signatures: SHA-256 of what JavaScript's JSON.stringify writes once object keys are sorted."""

import hashlib
import json
import math
import re
from decimal import Decimal
from typing import Any

import orjson

from proxy.limits import MAX_JSON_DEPTH

_LAST_ARRAY_INDEX = 2**32 - 2
_CACHED_SHAPE_CHARS = 256
_CACHED_SHAPES = 512
_STRING_CHARS = 2**20

_shapes: dict[tuple[str, ...], list[tuple[str, bytes]]] = {}
"""Requests repeat a few shapes, such as {role, content}, many times."""


class TooDeepError(ValueError):
    def __init__(self) -> None:
        super().__init__(f"it is nested more than {MAX_JSON_DEPTH} levels deep")


def sign(intent: str, canonical_params: bytes) -> str:
    digest = hashlib.sha256(b'{"intent":%b,"params":' % quote(intent))
    digest.update(canonical_params)
    digest.update(b"}")
    return digest.hexdigest()


def parse_signature(text: str) -> str:
    if not re.fullmatch("[0-9a-f]{64}", signature := text.strip().lower()):
        raise ValueError("a signature is 64 hex digits, as in X-Runic-Signature")
    return signature


def canonical(value: Any, levels_left: int = MAX_JSON_DEPTH) -> bytes:
    """Write JSON with sorted keys. Raises ValueError for NaN, Infinity and nesting past the limit."""
    out = bytearray()
    _write(value, out, levels_left)
    return bytes(out)


def _write(value: Any, out: bytearray, levels_left: int) -> None:
    kind = type(value)
    if kind is dict:
        if not levels_left:
            raise TooDeepError
        keys = tuple(value)
        for key, opening in _shapes.get(keys) or members_of(keys):
            out += opening
            item = value[key]
            if type(item) is str:  # Most values are, and a call for each would double the time.
                out += quote(item)
            else:
                _write(item, out, levels_left - 1)
        out += b"}" if keys else b"{}"
    elif kind is list:
        if not levels_left:
            raise TooDeepError
        opening = b"["
        for item in value:
            out += opening
            _write(item, out, levels_left - 1)
            opening = b","
        out += b"]" if value else b"[]"
    elif kind is str:
        out += quote(value)
    elif kind is int:
        # JavaScript would round past 2^53, and two seeds would share an entry.
        out += b"%d" % value
    elif kind is float:
        out += _write_float(value).encode()
    else:
        out += orjson.dumps(value)


def members_of(keys: tuple[str, ...]) -> list[tuple[str, bytes]]:
    """Sort an object's keys, each with the text that goes before its value."""
    if known := _shapes.get(keys):
        return known
    ordered = sorted(keys, key=_key_order)
    members = [(key, b"%b%b:" % (b"," if n else b"{", quote(key))) for n, key in enumerate(ordered)]
    if sum(map(len, keys)) + len(keys) <= _CACHED_SHAPE_CHARS:
        if len(_shapes) >= _CACHED_SHAPES:
            _shapes.clear()
        _shapes[keys] = members
    return members


def _key_order(key: str) -> tuple[int, bytes]:
    """Order keys as a sorted JavaScript object does: array indices by value, then the rest by UTF-16."""
    is_number = len(key) <= 10 and key.isascii() and key.isdigit() and (key == "0" or key[0] != "0")
    if is_number and int(key) <= _LAST_ARRAY_INDEX:
        return int(key), b""
    return _LAST_ARRAY_INDEX + 1, key.encode("utf-16-be", "surrogatepass")


def quote(text: str) -> bytes:
    """Write a string as canonical JSON."""
    if len(text) > _STRING_CHARS:  # orjson reserves 16 times the size, and crashes if it cannot.
        pieces = (quote(text[at : at + _STRING_CHARS])[1:-1] for at in range(0, len(text), _STRING_CHARS))
        return b"".join((b'"', *pieces, b'"'))
    try:
        return orjson.dumps(text)
    except TypeError:
        # Half a surrogate pair, which JavaScript writes as a lower-case escape.
        return json.dumps(text, ensure_ascii=False).encode("utf-8", "backslashreplace")


def _write_float(value: float) -> str:
    """Write a float as JavaScript does, which picks the same digits as Python but lays them out otherwise."""
    if not math.isfinite(value):
        raise ValueError("it holds NaN, Infinity or a number too large for JSON")
    if value == 0:
        return "0"
    text = repr(value)
    if "e" not in text:
        return text.removesuffix(".0")
    if 1e-6 <= abs(value) < 1e21:
        return format(Decimal(text), "f")
    digits, exponent = text.split("e")
    return f"{digits}e{int(exponent):+d}"
