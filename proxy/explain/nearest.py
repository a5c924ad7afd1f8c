"""Finds the stored request that a person would call nearest to a sent one."""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import chain, filterfalse, islice
from typing import Any, NamedTuple

from proxy import limits
from proxy.dialects.jsontext import Json
from proxy.explain.conversations import history_of, is_answer, question_of, turns_of
from proxy.explain.differences import (
    ABSENT,
    Difference,
    changed_chars,
    find_differences,
    share_changed,
    shared_ends,
)
from proxy.explain.kept_requests import KeptRequest, SplitParams, other_differences
from proxy.explain.offers import FIXED_FIELDS, TEXT_FIELDS
from proxy.util.offload import with_short_rests

COMPARED_BYTES = limits.MIB // 2
FEWEST, MOST = 2, 16
"""How many requests each of two rough measures picks for a full comparison: as many as fit those bytes."""
SAMPLED_BYTES = 200
PLACE_CHARS = 8
"""The weight of differing at all. A changed setting or id weighs twice this at most."""
COUNTED_DIFFERENCES = 1000
NEAR_SHARE = 0.5
"""Of two questions' text, how much may differ for one to be an edit of the other."""


def _rough_distance(sent: SplitParams, stored: SplitParams, shared: set[bytes]) -> float:
    """Add the difference in size to a share of the other bytes that differ, judged by their two ends."""
    sides = [b"".join(filterfalse(shared.__contains__, text.pieces)) for text in (sent, stored)]
    head, tail = shared_ends(*sides)
    middles = [side[head : len(side) - tail] for side in sides]
    samples = [
        (middle[:SAMPLED_BYTES] + middle[SAMPLED_BYTES:][-SAMPLED_BYTES:]).split() for middle in middles
    ]
    return abs(sent.size - stored.size) + min(map(len, middles)) * share_changed(*samples)


def shortlist_requests(sent: SplitParams, requests: Sequence[KeptRequest]) -> list[KeptRequest]:
    """Pick, without parsing any, the least changed requests and those that share the rarest pieces.

    The second finds the same question under another system prompt. The order is kept.
    """
    count, own = min(MOST, max(FEWEST, COMPARED_BYTES // sent.size)), set(sent.pieces)
    shared = [own.intersection(request.text.pieces) for request in with_short_rests(requests)]
    sizes = [abs(sent.size - request.text.size) for request in requests]
    holders = Counter(chain.from_iterable(with_short_rests(shared)))
    rarity = [round(sum(1 / holders[piece] for piece in pieces), 6) for pieces in with_short_rests(shared)]
    rarest = heapq.nsmallest(count, range(len(requests)), key=lambda n: (-rarity[n], sizes[n]))
    closest: list[tuple[float, int]] = []
    for n in with_short_rests(sorted(range(len(requests)), key=sizes.__getitem__)):
        if len(closest) == count and sizes[n] > closest[-1][0]:
            break
        closest = sorted([*closest, (_rough_distance(sent, requests[n].text, shared[n]), n)])[:count]
    return [requests[n] for n in sorted({*rarest, *(n for _, n in closest)})]


class Relation(IntEnum):
    """What a stored request is to the sent one, the most telling first."""

    SAME_QUESTION = 0
    EDITED_QUESTION = 1
    SAME_HISTORY = 2
    """They share an answer of the model's, which may also be an example in the prompt."""
    EARLIER_TURN = 3
    NONE = 4


class Match(NamedTuple):
    request: KeptRequest
    relation: Relation


def _is_edit(old: str, new: str) -> bool:
    return changed_chars(old, new) <= max(PLACE_CHARS, NEAR_SHARE * (len(old) + len(new)))


def _relation_of(stored: Json, sent: Json) -> Relation:
    was, now = history_of(stored), history_of(sent)
    if was.system == now.system and was.prefixes and was.prefixes[-1] in now.prefixes[:-1]:
        return Relation.EARLIER_TURN
    if (old := question_of(stored)) == (new := question_of(sent)):
        return Relation.SAME_QUESTION
    # The last thing said must be near too: examples and boilerplate before it can outweigh any question.
    if _is_edit("".join(old[-1:]), "".join(new[-1:])) and _is_edit("\n".join(old), "\n".join(new)):
        return Relation.EDITED_QUESTION
    turns = zip(reversed(turns_of(sent)), reversed(now.prefixes), strict=False)
    answers = {prefix for turn, prefix in turns if is_answer(turn)}
    shares_one = was.system == now.system and not answers.isdisjoint(was.prefixes)
    return Relation.SAME_HISTORY if shares_one else Relation.NONE


def _count_chars(value: Any) -> int:
    if isinstance(value, dict | list):
        return sum(map(_count_chars, value.values() if isinstance(value, dict) else value))
    return len(value) if isinstance(value, str | bytes) else int(value is not ABSENT)


def _distance(found: Iterable[Difference], others: int) -> tuple[float, float]:
    """Weigh the characters that differ; then, to settle a tie, count them all."""
    weighted, total = float(others * PLACE_CHARS), 0.0
    for steps, stored, sent in islice(found, COUNTED_DIFFERENCES):
        texts = isinstance(stored, str) and isinstance(sent, str)
        chars = changed_chars(stored, sent) if texts else _count_chars(stored) + _count_chars(sent)
        in_question = steps[0] in TEXT_FIELDS or steps[0] in FIXED_FIELDS
        weighted += PLACE_CHARS + (chars if in_question else min(chars, PLACE_CHARS))
        total += chars
    return weighted, total


def find_nearest(sent: KeptRequest, requests: Sequence[KeptRequest]) -> Match | None:
    """Find the request most like the sent one, under the sent one's rules. Of equals, the first."""
    own = sent.view(sent.rules)
    shortlist = shortlist_requests(sent.text, requests)
    views = {request: request.view(sent.rules) for request in with_short_rests(shortlist)}
    relations = {request: _relation_of(view, own) for request, view in with_short_rests(views.items())}
    closest = min(relations.values(), default=None)
    if closest is None:
        return None

    def distance(request: KeptRequest) -> tuple[float, float]:
        others = other_differences(request.entry, sent.entry)
        return _distance(find_differences(views[request], own), len(others))

    return Match(min(with_short_rests(r for r in views if relations[r] is closest), key=distance), closest)
