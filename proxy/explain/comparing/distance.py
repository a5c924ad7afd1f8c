"""How far apart two requests are, as a person would judge it."""

import math
from collections.abc import Iterable
from typing import Any

from proxy.explain.comparing.changes import changed_chars
from proxy.explain.requests.question import QUESTION_FIELDS
from proxy.explain.requests.values import ABSENT, Difference

PLACE_CHARS = 8
"""The weight of differing at all. A changed setting or id weighs twice this at most."""
COUNTED_DIFFERENCES = 1000
NEAR_SHARE = 0.5
"""Of two questions' text, how much may differ for one to be an edit of the other."""

Distance = tuple[float, float]
"""Weighted characters that differ; then, to settle a tie, all of them."""
FAR: Distance = (math.inf, math.inf)


def _size(value: Any) -> int:
    if isinstance(value, dict):
        return sum(map(_size, value.values()))
    if isinstance(value, list):
        return sum(map(_size, value))
    return len(value) if isinstance(value, str | bytes) else int(value is not ABSENT)


def distance(found: Iterable[Difference], others: int, best: Distance) -> Distance:
    """`others` counts what differs beside the params. FAR as soon as it cannot beat `best`."""
    weighted, total = float(others * PLACE_CHARS), 0.0
    for count, (steps, stored, sent) in enumerate(found, 1):
        texts = isinstance(stored, str) and isinstance(sent, str)
        chars = changed_chars(stored, sent) if texts else _size(stored) + _size(sent)
        in_question = steps and steps[0] in QUESTION_FIELDS
        weighted += PLACE_CHARS + (chars if in_question else min(chars, PLACE_CHARS))
        total += chars
        if weighted > best[0]:
            return FAR
        if count == COUNTED_DIFFERENCES:
            break
    return weighted, total


def _is_edit(old: str, new: str) -> bool:
    return changed_chars(old, new) <= max(PLACE_CHARS, NEAR_SHARE * (len(old) + len(new)))


def is_edited_question(old: list[str], new: list[str]) -> bool:
    """The last thing said must be near too: examples and boilerplate before it can outweigh any question."""
    return _is_edit("".join(old[-1:]), "".join(new[-1:])) and _is_edit("\n".join(old), "\n".join(new))
