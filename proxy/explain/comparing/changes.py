"""Where two texts differ, as small separate changes, found in bounded time."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from rapidfuzz.distance import Indel, Levenshtein

from proxy.explain.requests.values import shared_ends

CONTEXT_CHARS = 30
SHOWN_CHARS = 160
SAMPLED_CHARS = 4000
MOST_CHARS = 2**20
MOST_CELLS = 50_000_000
"""Items times edits. Past either limit, all between the shared ends is one change."""
GAP_CHARS = 3
"""Changes that lie this close are one, as in 14:03 against 15:20."""
LONGEST_GAP_CHARS = 20
"""Between changes that are longer than it, so short a match is chance."""

_LETTER = r"[0-9A-Z_a-z\u00c0-\u0dff]"
"""Of the scripts that put spaces between words. In others, each character counts as a word."""
_LONGEST_WORD = 64
_WORD = re.compile(rf"{_LETTER}{{1,{_LONGEST_WORD}}}|\S")
_WORD_OR_SPACE = re.compile(rf"{_WORD.pattern}|\s")
_LETTERS = re.compile(f"{_LETTER}*")

Span = tuple[int, int]


class Change(NamedTuple):
    """The stretch of the stored text, and the one that stands for it in the sent text."""

    stored: Span
    sent: Span

    @property
    def size(self) -> int:
        return max(end - start for start, end in self)


def _letters(text: str) -> int:
    """How many a text starts with."""
    match = _LETTERS.match(text)
    return match.end() if match else 0


def _middles(old: str, new: str) -> Change:
    """All but the whole words that both texts begin and end with."""
    head, tail = shared_ends(old, new)
    middles = [text[head : len(text) - tail] for text in (old, new)]
    if any(_letters(middle[:1]) for middle in middles):
        head -= _letters(old[max(0, head - _LONGEST_WORD) : head][::-1])
    if any(_letters(middle[-1:]) for middle in middles):
        tail -= _letters(old[len(old) - tail :][:_LONGEST_WORD])
    return Change((head, len(old) - tail), (head, len(new) - tail))


def _lines(text: str) -> list[str]:
    return text.splitlines(keepends=True)


def _aligned(old: str, new: str, within: Change, split: Callable[[str], list[str]]) -> list[Change]:
    if within.size > MOST_CHARS:
        return [within]
    sides = split(old[slice(*within.stored)]), split(new[slice(*within.sent)])
    most = MOST_CELLS // (1 + max(map(len, sides)))
    edits = Levenshtein.distance(*sides, score_cutoff=most, score_hint=1)
    if edits > most:
        return [within]
    was, now = (
        list(accumulate(map(len, side), initial=span[0])) for side, span in zip(sides, within, strict=True)
    )
    return [
        Change((was[step.src_start], was[step.src_end]), (now[step.dest_start], now[step.dest_end]))
        for step in Levenshtein.opcodes(*sides, score_hint=edits)
        if step.tag != "equal"
    ]


def _joined(found: Iterable[Change], is_close: Callable[[int, int], bool]) -> Iterator[Change]:
    """`is_close` is given the gap between two changes, and the size of the smaller."""
    last = None
    for change in found:
        if last and is_close(change.stored[0] - last.stored[1], min(last.size, change.size)):
            change = Change((last.stored[0], change.stored[1]), (last.sent[0], change.sent[1]))
        elif last:
            yield last
        last = change
    if last:
        yield last


def changes(old: str, new: str) -> Iterator[Change]:
    """In the texts' order: first the lines that differ, and then the words in those."""
    blocks = _joined(_aligned(old, new, _middles(old, new), _lines), lambda gap, _: gap <= GAP_CHARS)
    words = (change for block in blocks for change in _aligned(old, new, block, _WORD_OR_SPACE.findall))
    return _joined(words, lambda gap, size: gap <= max(GAP_CHARS, min(size // 2, LONGEST_GAP_CHARS)))


def changed_chars(old: str, new: str) -> float:
    """About how many characters of the two texts differ, judged by the words of a sample."""
    middles = _middles(old, new)
    samples = [
        _WORD.findall(text[start : min(end, start + SAMPLED_CHARS)])
        for text, (start, end) in zip((old, new), middles, strict=True)
    ]
    return max(1, sum(end - start for start, end in middles) * Indel.normalized_distance(*samples))


def cut(text: str, most: int = SHOWN_CHARS) -> str:
    return text if len(text) <= most else f"{text[: most * 2 // 3]}…{text[-most // 3 :]}"


def in_context(old: str, new: str, found: Sequence[Change]) -> Iterator[dict[str, str]]:
    """Each change as text, with what both sides have before and after it."""
    starts, ends = zip(*(change.stored for change in found), strict=True)
    for change, earliest, latest in zip(found, (0, *ends), (*starts[1:], len(old)), strict=False):
        start, end = change.stored
        first, last = max(earliest, start - CONTEXT_CHARS), min(latest, end + CONTEXT_CHARS)
        yield {
            "before": "…" * (first > 0) + old[first:start],
            "stored": cut(old[start:end]),
            "sent": cut(new[slice(*change.sent)]),
            "after": old[end:last] + "…" * (last < len(old)),
        }


def excerpt(text: str, spans: Iterable[Span]) -> str:
    """The text, cut down to these spans and a little around them."""
    pieces, shown_to = [], 0
    for first, last in spans:
        start, end = max(shown_to, first - CONTEXT_CHARS), min(len(text), last + CONTEXT_CHARS)
        first = max(first, start)
        pieces += [
            "…" * (start > shown_to),
            text[start:first],
            cut(text[first:last]),
            text[max(first, last) : end],
        ]
        shown_to = end
    return "".join(pieces) + "…" * (shown_to < len(text))
