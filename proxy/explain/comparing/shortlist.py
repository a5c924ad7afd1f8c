"""The few requests that are worth comparing in full, picked without parsing any."""

import heapq
from collections import Counter
from collections.abc import Sequence
from itertools import chain, filterfalse

from rapidfuzz.distance import Indel

from proxy import limits
from proxy.explain.requests.request import Request, Text
from proxy.explain.requests.values import shared_ends
from proxy.util.pacing import briskly

COMPARED_BYTES = limits.MIB // 2
FEWEST, MOST = 2, 16
"""Picked by each of the two measures: as many as fit those bytes."""
SAMPLED_BYTES = 200


def _rough_distance(sent: Text, stored: Text, shared: set[bytes]) -> float:
    """The bytes that one has more, and a share of the others that differ, judged by their two ends."""
    sides = [b"".join(filterfalse(shared.__contains__, text.pieces)) for text in (sent, stored)]
    head, tail = shared_ends(*sides)
    middles = [side[head : len(side) - tail] for side in sides]
    samples = [middle[:SAMPLED_BYTES] + middle[SAMPLED_BYTES:][-SAMPLED_BYTES:] for middle in middles]
    return abs(sent.size - stored.size) + min(map(len, middles)) * Indel.normalized_distance(*samples)


def _least_changed(sent: Text, texts: list[Text], shared: list[set[bytes]], count: int) -> list[int]:
    best: list[tuple[float, int]] = []  # Negated, so that the worst is on top.
    for apart, n in briskly(sorted((abs(sent.size - text.size), n) for n, text in enumerate(texts))):
        if len(best) == count and apart > -best[0][0]:
            break
        add = heapq.heappush if len(best) < count else heapq.heappushpop
        add(best, (-_rough_distance(sent, texts[n], shared[n]), -n))
    return [-n for _, n in best]


def _most_akin(sent: Text, texts: list[Text], shared: list[set[bytes]], count: int) -> list[int]:
    """Those with the pieces that fewest others have: the same question under another system prompt."""
    rarity = {piece: 1 / holders for piece, holders in Counter(chain.from_iterable(briskly(shared))).items()}
    ranks = [
        (-round(sum(map(rarity.__getitem__, pieces)), 6), abs(sent.size - text.size))
        for pieces, text in briskly(zip(shared, texts, strict=True))
    ]
    return heapq.nsmallest(count, range(len(texts)), key=ranks.__getitem__)


def shortlist(sent: Text, requests: Sequence[Request]) -> list[Request]:
    """In their given order."""
    count = min(MOST, max(FEWEST, COMPARED_BYTES // sent.size))
    texts, own = [request.text for request in requests], set(sent.pieces)
    shared = [own.intersection(text.pieces) for text in briskly(texts)]
    picked = {*_least_changed(sent, texts, shared, count), *_most_akin(sent, texts, shared, count)}
    return [requests[n] for n in sorted(picked)]
