"""How far apart two requests are, as a person would judge it."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

from proxy.explain.question import QUESTION_FIELDS
from proxy.explain.values import ABSENT, Difference, shared_ends

PLACE_CHARS = 8
"""The weight of differing at all. A changed setting or id weighs twice this at most."""
SAMPLED_CHARS = 4000
COUNTED_DIFFERENCES = 1000

Distance = tuple[float, float]
"""Weighted characters that differ; then, to settle a tie, all of them."""
FAR: Distance = (math.inf, math.inf)


def _size(value: Any) -> int:
    if isinstance(value, dict):
        return sum(map(_size, value.values()))
    if isinstance(value, list):
        return sum(map(_size, value))
    return len(value) if isinstance(value, str | bytes) else int(value is not ABSENT)


def _changed_chars(old: str, new: str) -> float:
    """Words that both have between their shared ends are no change, so that two small edits stay small."""
    head, tail = shared_ends(old, new)
    middles = [text[head : len(text) - tail] for text in (old, new)]
    samples = [middle[:SAMPLED_CHARS] for middle in middles]
    shared = Counter(samples[0].split()) & Counter(samples[1].split())
    sampled = sum(map(len, samples))
    kept = 2 * sum((len(word) + 1) * count for word, count in shared.items())
    return sum(map(len, middles)) * max(1, sampled - kept) / sampled


def distance(found: Iterable[Difference], others: int, best: Distance) -> Distance:
    """`others` counts what differs beside the params. FAR as soon as it cannot beat `best`."""
    weighted, total = float(others * PLACE_CHARS), 0.0
    for count, (steps, stored, sent) in enumerate(found, 1):
        texts = isinstance(stored, str) and isinstance(sent, str)
        chars = _changed_chars(stored, sent) if texts else _size(stored) + _size(sent)
        in_question = steps and steps[0] in QUESTION_FIELDS
        weighted += PLACE_CHARS + (chars if in_question else min(chars, PLACE_CHARS))
        total += chars
        if weighted > best[0]:
            return FAR
        if count == COUNTED_DIFFERENCES:
            break
    return weighted, total
