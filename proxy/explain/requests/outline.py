"""Splits params into the question and the rest, as digests, so that no two need ever be compared whole."""

import hashlib
from typing import Any, NamedTuple

from proxy.decision.rules.pointers import ANY, pointer_to
from proxy.explain.requests.question import ANSWER_SHAPE_FIELDS, INCIDENTAL, QUESTION_FIELDS, is_reference
from proxy.explain.requests.values import Steps

MOST_STEPS = 3
MOST_KEYS = 64
"""An object that lies deeper or has more keys is taken whole."""
MOST_POINTERS = 256
MOST_KEY_CHARS = 128

Paths = tuple[str, ...]


class Outline(NamedTuple):
    question: bytes
    rest: dict[str, bytes]
    """By pointer. Params are equal once some pointers are ignored if only these, or those below, differ."""


def _digest(value: Any) -> bytes:
    # Stored params are canonical, so equal values have their keys in one order.
    return hashlib.sha256(ascii(value).encode()).digest()


def _can_be_named(key: str) -> bool:
    """`--ignore` splits at commas, trims, and reads `*` as any key."""
    usable = key.isprintable() and "," not in key and key == key.rstrip()
    return usable and key != ANY and len(key) <= MOST_KEY_CHARS


def _spread(value: Any, steps: Steps, rest: dict[str, list[Any]]) -> None:
    room = len(steps) < MOST_STEPS and len(rest) < MOST_POINTERS
    if room and isinstance(value, dict) and len(value) <= MOST_KEYS and all(map(_can_be_named, value)):
        rest[pointer_to(steps)] = []  # An object that has lost its keys still differs from none at all.
        for key, item in value.items():
            _spread(item, (*steps, key), rest)
    else:
        rest[pointer_to(steps)] = [value]


def _sift(value: Any, places: dict[str, Any], steps: Steps, rest: dict[str, list[Any]]) -> Any:
    """The value less what is incidental in it, which goes to `rest`."""
    if isinstance(value, list) and ANY in places:
        return [_sift(item, places[ANY], (*steps, index), rest) for index, item in enumerate(value)]
    if not isinstance(value, dict) or ANY in places or is_reference(value):
        return value
    kept = {}
    for key, item in value.items():
        if key not in places:
            kept[key] = item
        elif places[key] is None:
            pointer = pointer_to(ANY if isinstance(step, int) else step for step in (*steps, key))
            rest.setdefault(pointer, []).append((steps, item))
        else:
            kept[key] = _sift(item, places[key], (*steps, key), rest)
    return kept


def outline(params: dict[str, Any], also_kept: tuple[str, ...] = ()) -> Outline:
    question: dict[str, Any] = {}
    rest: dict[str, list[Any]] = {}
    for key, value in params.items():
        fixed = key in QUESTION_FIELDS or key in ANSWER_SHAPE_FIELDS or key in also_kept
        if fixed or not _can_be_named(key) or len(rest) >= MOST_POINTERS:
            question[key] = _sift(value, INCIDENTAL[key], (key,), rest) if key in INCIDENTAL else value
        else:
            _spread(value, (key,), rest)
    return Outline(_digest(question), {pointer: _digest(values) for pointer, values in rest.items()})


def apart(one: Outline, two: Outline) -> Paths:
    """The outermost pointers at which the rest differs."""
    pointers = {pointer for pointer, _ in one.rest.items() ^ two.rest.items()}
    return tuple(sorted(pointer for pointer in pointers if pointer.rpartition("/")[0] not in pointers))
