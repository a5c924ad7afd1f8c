"""Exact JSON, and the ways to fold a stream's pieces into one object.

Everything here raises ValueError rather than lose something.
"""

import json
from collections.abc import Callable, Mapping
from decimal import Decimal
from io import StringIO
from typing import Any, TypeVar

from proxy.dialects.jsontext import Json, refuse

T = TypeVar("T")
Rule = Callable[[Any, Any], Any]
"""From a field's value so far (None at first) and its next piece (never None) to its new value."""

_DOUBLE_DIGITS = 17


def expect(value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise ValueError(f"not a {kind.__name__}")
    return value


def load_exact(text: bytes) -> Json:
    """Keeps integers of any size and halves of surrogate pairs, which orjson does not."""
    return expect(json.loads(text.decode("utf-8-sig"), parse_float=_double, parse_constant=refuse), dict)


def dump_exact(value: Json) -> bytes:
    # In escapes, two halves that have met are one character again, and no client sees U+2028 as a line end.
    return json.dumps(value, allow_nan=False, separators=(",", ":"), default=StringIO.getvalue).encode()


def _double(text: str) -> float:
    digits = text.lower().partition("e")[0].replace(".", "").strip("-0")
    number = float(text)
    if digits and (not number or (len(digits) > _DOUBLE_DIGITS and Decimal(text) != Decimal(number))):
        raise ValueError("a number is finer than a double")
    return number


def merge(merged: Json | None, piece: object, rules: Mapping[str, Rule]) -> Json:
    merged = {} if merged is None else merged
    for key, value in expect(piece, dict).items():
        if value is None:
            merged.setdefault(key, None)
        elif key in rules:
            merged[key] = rules[key](merged.get(key), value)
        else:
            raise ValueError(f"no rule for {key}")
    return merged


def nested(**rules: Rule) -> Rule:
    return lambda merged, piece: merge(merged, piece, rules)


def first(merged: object, piece: object) -> object:
    return piece if merged is None else merged


def last(merged: object, piece: object) -> object:
    return merged if piece == "" and merged is not None else piece


def same(merged: object, piece: object) -> object:
    """For a value that may be repeated or left blank, but not changed."""
    if merged not in (None, "") and piece not in (merged, ""):
        raise ValueError("two values for one field")
    return last(merged, piece)


def join(merged: StringIO | None, piece: object) -> StringIO:
    merged = merged or StringIO(newline="")
    merged.write(expect(piece, str))
    return merged


def extend(merged: list[Any] | None, piece: object) -> list[Any]:
    merged = merged or []
    merged += expect(piece, list)
    return merged
