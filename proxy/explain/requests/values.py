"""JSON values that compare exactly, and the places where two of them differ."""

import json
from collections.abc import Iterator, Sequence
from enum import Enum
from itertools import zip_longest
from typing import Any, NamedTuple

from proxy.decision.signature import canonical

Steps = tuple[str | int, ...]


class Absent(Enum):
    ABSENT = "absent"


ABSENT = Absent.ABSENT


class Difference(NamedTuple):
    steps: Steps
    stored: Any
    sent: Any


def parse(canonical_text: bytes | str) -> Any:
    """A number stays as its digits, in bytes. Then `==` is exact, where Python's `True == 1` is not."""
    return json.loads(canonical_text, parse_int=str.encode, parse_float=str.encode)


def _with_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_numbers(item) for item in value]
    return json.loads(value) if isinstance(value, bytes) else value


def text_of(value: Any) -> bytes:
    """The inverse of `parse`."""
    return canonical(_with_numbers(value))


def _shared_run(one: Any, two: Any, most: int, *, from_end: bool) -> int:
    """By bisection, which leaves the comparing to C."""
    low, high = 0, most
    while low < high:
        middle = (low + high + 1) // 2
        part = slice(-middle, -low or None) if from_end else slice(low, middle)
        low, high = (middle, high) if one[part] == two[part] else (low, middle - 1)
    return low


def shared_ends(one: Sequence[Any], two: Sequence[Any]) -> tuple[int, int]:
    """How many items both begin with, and how many others they both end with."""
    shorter = min(len(one), len(two))
    head = _shared_run(one, two, shorter, from_end=False)
    return head, _shared_run(one, two, shorter - head, from_end=True)


def differences(stored: Any, sent: Any, steps: Steps = ()) -> Iterator[Difference]:
    """In order of key and index."""
    if stored == sent:
        return
    if isinstance(stored, dict) and isinstance(sent, dict):
        for key in sorted(stored.keys() | sent.keys()):
            yield from differences(stored.get(key, ABSENT), sent.get(key, ABSENT), (*steps, key))
    elif isinstance(stored, list) and isinstance(sent, list):
        # Without the shared end, a message that was inserted is one difference and does not shift the rest.
        head, tail = shared_ends(stored, sent)
        pairs = zip_longest(
            stored[head : len(stored) - tail], sent[head : len(sent) - tail], fillvalue=ABSENT
        )
        for index, (old, new) in enumerate(pairs, head):
            yield from differences(old, new, (*steps, index))
    else:
        yield Difference(steps, stored, sent)
