"""Finds where two JSON values differ, and within two strings, which words and values changed."""

import json
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, pairwise, zip_longest
from typing import Any, NamedTuple

from proxy.decision.signature import canonical
from proxy.dialects.names import UnescapedText
from proxy.explain.volatile_text import LETTER, Volatile, classify, is_path, temporary_start, tokeniser

MARGIN_CHARS = 300
"""Kept of the ends that two texts share, so that a value which changed in part is seen whole."""
MOST_CHARS = 2**19
MOST_CELLS = 4_000_000
"""The product of two lengths. Past either limit, a stretch of text is one change."""
SAMPLED_CHARS = 4000
GAP_CHARS = 3
"""Changes of no known kind that lie this close are one."""
LONGEST_GAP_CHARS = 20
"""Between changes that are longer than it, so short a match is chance."""

_WORD = re.compile(rf"{LETTER}{{1,64}}|\S")
_SENTENCE = re.compile(r".*?(?:\n|\\n|\},|[a-z][.!?] (?=[A-Z])|。)|.+")

Steps = tuple[str | int, ...]
Span = tuple[int, int]


ABSENT: Any = object()
"""The side of a difference that has no value."""


class Difference(NamedTuple):
    """The two values at one path."""

    steps: Steps
    stored: Any
    sent: Any


class Change(NamedTuple):
    """A stretch of the stored text, and the one that stands in its place in the sent text."""

    stored: Span
    sent: Span
    volatile: Volatile | None = None

    @property
    def size(self) -> int:
        return max(end - start for start, end in (self.stored, self.sent))


class PlacedChange(NamedTuple):
    """A change, with the path and the two texts that it lies in."""

    steps: Steps
    old: str
    new: str
    change: Change

    @property
    def values(self) -> tuple[str, str]:
        return self.old[slice(*self.change.stored)], self.new[slice(*self.change.sent)]


def parse_exact(canonical_text: bytes | str) -> Any:
    """Parse JSON with each number as its digits in bytes. Then `==` is exact, where `True == 1` is not."""
    return json.loads(canonical_text, parse_int=str.encode, parse_float=str.encode)


def _restore_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _restore_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_restore_numbers(item) for item in value]
    return json.loads(value) if isinstance(value, bytes) else value


def dump_exact(value: Any) -> bytes:
    return canonical(_restore_numbers(value))


def _count_shared_end(one: Any, two: Any, most: int, *, from_end: bool) -> int:
    """Count the equal items at one end, by bisection, which leaves the comparing to C."""
    low, high = 0, most
    while low < high:
        middle = (low + high + 1) // 2
        part = slice(-middle, -low or None) if from_end else slice(low, middle)
        low, high = (middle, high) if one[part] == two[part] else (low, middle - 1)
    return low


def shared_ends(one: Sequence[Any], two: Sequence[Any]) -> tuple[int, int]:
    """Count the items that both begin with, and the others that both end with."""
    shorter = min(len(one), len(two))
    head = _count_shared_end(one, two, shorter, from_end=False)
    return head, _count_shared_end(one, two, shorter - head, from_end=True)


def find_differences(stored: Any, sent: Any, steps: Steps = ()) -> Iterator[Difference]:
    """List where two parsed values differ, in order of key and index."""
    if stored == sent:
        return
    if isinstance(stored, dict) and isinstance(sent, dict):
        for key in sorted(stored.keys() | sent.keys()):
            yield from find_differences(stored.get(key, ABSENT), sent.get(key, ABSENT), (*steps, key))
    elif isinstance(stored, list) and isinstance(sent, list):
        # Without the shared end, a message that was inserted is one difference and does not shift the rest.
        head, tail = shared_ends(stored, sent)
        pairs = zip_longest(
            stored[head : len(stored) - tail], sent[head : len(sent) - tail], fillvalue=ABSENT
        )
        for index, (old, new) in enumerate(pairs, head):
            yield from find_differences(old, new, (*steps, index))
    else:
        yield Difference(steps, stored, sent)


def _align(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[tuple[Span, Span]]:
    """Pair items one to one where that is possible, equal ones included, and else as stretches."""
    head, tail = shared_ends(old, new)
    was, now = old[head : len(old) - tail], new[head : len(new) - tail]
    in_step = len(was) == len(now) and not any(
        map(all, pairwise(a != b for a, b in zip(was, now, strict=True)))
    )
    blocks = [(0, len(was), 0, len(now))]
    if not in_step and len(was) * len(now) <= MOST_CELLS:
        blocks = [opcode[1:] for opcode in SequenceMatcher(None, was, now).get_opcodes()]
    for block in ((-head, 0, -head, 0), *blocks, (len(was), len(was) + tail, len(now), len(now) + tail)):
        a, a_end, b, b_end = (head + offset for offset in block)
        if a_end - a == b_end - b:
            yield from (((a + n, a + n + 1), (b + n, b + n + 1)) for n in range(a_end - a))
        else:
            yield (a, a_end), (b, b_end)


def _changed_pieces(old: str, new: str, within: Change, split: re.Pattern[str]) -> Iterator[Change]:
    """Align the pieces of two stretches. Values of one shape count as alike, and so stay side by side."""
    sides = list(split.finditer(old, *within.stored)), list(split.finditer(new, *within.sent))
    was, now = (
        list(accumulate((len(piece[0]) for piece in side), initial=span[0]))
        for side, span in zip(sides, (within.stored, within.sent), strict=True)
    )
    shapes = ([piece.lastindex or piece[0] for piece in side] for side in sides)
    for (a, a_end), (b, b_end) in _align(*shapes):
        if old[was[a] : was[a_end]] != new[now[b] : now[b_end]]:
            yield Change((was[a], was[a_end]), (now[b], now[b_end]))


def _split_changes(old: str, new: str, within: Change, *, paths: bool = True) -> Iterator[Change]:
    """Split changed sentences into changed words and values. A path is split after its temporary start."""
    if within.size > MOST_CHARS:
        yield within
        return
    for change in _changed_pieces(old, new, within, tokeniser(paths=paths)):
        (a, a_end), (b, b_end), _ = change
        was, now = old[a:a_end], new[b:b_end]
        if not (paths and is_path(was) and is_path(now)):
            yield change._replace(volatile=classify(was, now, new[max(0, b - 20) : b]))
            continue
        if found := temporary_start(was, now):
            yield Change((a, a := a + len(found[0])), (b, b := b + len(found[1])), found[2])
        yield from _split_changes(old, new, Change((a, a_end), (b, b_end)), paths=False)


def _split_unescaped(old: str, new: str, within: Change) -> Iterator[Change]:
    """Split a stretch as it reads with JSON's escapes decoded, unless the escapes are all that changed."""
    sides = old[slice(*within.stored)], new[slice(*within.sent)]
    has_escapes = within.size <= MOST_CHARS and any("\\u" in side for side in sides)
    if not has_escapes or (was := UnescapedText(sides[0])).text == (now := UnescapedText(sides[1])).text:
        yield from _split_changes(old, new, within)
        return
    a, b = within.stored[0], within.sent[0]
    whole = Change((0, len(was.text)), (0, len(now.text)))
    for (start, end), (first, last), volatile in _split_changes(was.text, now.text, whole):
        stored = a + was.in_source(start), a + was.in_source(end)
        yield Change(stored, (b + now.in_source(first), b + now.in_source(last)), volatile)


def find_changes(old: str, new: str) -> Iterator[Change]:
    """List what changed from one text to another, in order."""
    head, tail = (max(0, shared - MARGIN_CHARS) for shared in shared_ends(old, new))
    middles = Change((head, len(old) - tail), (head, len(new) - tail))
    sentences = _changed_pieces(old, new, middles, _SENTENCE)
    last = None
    for change in (each for block in sentences for each in _split_unescaped(old, new, block)):
        if last and not (last.volatile or change.volatile) and _are_close(last, change):
            change = Change((last.stored[0], change.stored[1]), (last.sent[0], change.sent[1]))
        elif last:
            yield last
        last = change
    if last:
        yield last


def _are_close(first: Change, second: Change) -> bool:
    chance_gap = min(first.size // 2, second.size // 2, LONGEST_GAP_CHARS)
    return second.stored[0] - first.stored[1] <= max(GAP_CHARS, chance_gap)


def place_changes(
    found: Iterable[Difference], find: Callable[[str, str], Iterable[Change]] = find_changes
) -> Iterator[PlacedChange]:
    """List the changes in differences. One that is not between two texts is a single change."""
    for steps, old, new in found:
        if isinstance(old, str) and isinstance(new, str):
            yield from (PlacedChange(steps, old, new, change) for change in find(old, new))
        else:
            numbers = isinstance(old, bytes) and isinstance(new, bytes)
            old, new = (old.decode(), new.decode()) if numbers else ("", "")
            change = Change((0, len(old)), (0, len(new)), classify(old, new, f"{steps[-1]}:"))
            yield PlacedChange(steps, old, new, change)


def share_changed(old: Iterable[Hashable], new: Iterable[Hashable]) -> float:
    """Tell what share of their words two texts do not have in common."""
    was, now = Counter(old), Counter(new)
    return 1 - 2 * (was & now).total() / (was.total() + now.total() or 1)


def changed_chars(old: str, new: str) -> float:
    """Estimate how many characters of two texts differ, from the words of a sample."""
    head, tail = shared_ends(old, new)
    middles = [text[head : len(text) - tail] for text in (old, new)]
    samples = (_WORD.findall(middle, 0, SAMPLED_CHARS) for middle in middles)
    return max(1, sum(map(len, middles)) * share_changed(*samples))
