"""Finds the matches of many patterns in many texts, reading most of the text only once."""

import time
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import re2

from proxy.decision.rules.patterns import ANY_TEXT, Spans, compile_search, compile_set, loosen, quote_pattern

_STEP_BYTES = 2000
"""A step from one match to the next costs about as much as reading this many bytes once more."""
_MOST_STEPS = 100

_SPARE_S = 1.0
_BYTE_S = 1e-6
_MATCH_S = 20e-6
"""The processor time allowed for a request, for each of its bytes and for each match. Far less is usual."""
_MATCHES_BETWEEN_CHECKS = 32


class ExcessError(Exception):
    """The patterns match too often, or take too long. The message says which."""


class PatternMatch(NamedTuple):
    """Where a pattern's first group, or else its whole match, is in a text. It is never empty."""

    start: int
    end: int
    pattern: str
    match_start: int
    match_end: int


class SearchBudget:
    """The matches and the time that the searches of one request may take together.

    RE2 finds one match in linear time. But a pattern such as `a.*b|a` reads far past each of its matches,
    so finding them all would take quadratic time. The few matches before a search's first check are not
    timed, so that most searches never read the clock.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._found = self._tried = 0
        self._left_s = _SPARE_S
        self._checked_at = 0.0

    def begin_search(self, size: int) -> None:
        self._left_s += size * _BYTE_S
        self._tried = 0

    def count_found(self, matches: int) -> None:
        self._found += matches
        if self._found > self._most:
            raise ExcessError(f"they match in more than {self._most:,} places")

    def spend(self, pattern: str, found: bool) -> None:
        """Count one match. If its group is empty it is not `found`, but it has still taken time."""
        self.count_found(found)
        self._tried += 1
        if self._tried % _MATCHES_BETWEEN_CHECKS == 0:
            earlier, self._checked_at = self._checked_at, time.thread_time()
            if self._tried > _MATCHES_BETWEEN_CHECKS:
                self._left_s += _MATCHES_BETWEEN_CHECKS * _MATCH_S - (self._checked_at - earlier)
            if self._left_s < 0:
                raise ExcessError(f"{quote_pattern(pattern)} reads too far past each of its matches")


class Finder:
    """Finds each pattern by itself, so that none depends on another or on their order.

    Few strings of a request hold any match, so all the patterns first go over all the strings as one.
    """

    def __init__(self, patterns: tuple[str, ...]) -> None:
        self._patterns = patterns
        self._searches = [compile_search(pattern) for pattern in patterns]
        self._anchored = [compile_search(pattern, at_start=True) for pattern in patterns]
        try:
            self._combine([loosen(pattern) for pattern in patterns])
        except re2.error:  # Together they are too large.
            self._combine([ANY_TEXT] * len(patterns))

    def _combine(self, loose: list[str]) -> None:
        self._search_any = compile_search("|".join(loose), never_capture=True)
        self._within = compile_set(loose)
        self._after_one_byte = compile_set((rf"\C{pattern}" for pattern in loose), at_start=True)

    def find(self, texts: Sequence[str], budget: SearchBudget) -> dict[int, list[PatternMatch]]:
        """Return the matches of each text that has any, by index. Raises ExcessError."""
        encoded = [text.encode("utf-8", "surrogatepass") for text in texts]
        joined, by_index = b"\n".join(encoded), {}
        budget.begin_search(len(joined))
        for index, first in self._candidates(encoded, joined):
            data, found = encoded[index], []
            for n, spans in self._matches(data, first):
                start, end = spans[1] if len(spans) > 1 else spans[0]
                budget.spend(pattern := self._patterns[n], start < end)
                if start < end:
                    found.append(PatternMatch(start, end, pattern, *spans[0]))
            if found:
                is_ascii = len(data) == len(texts[index])
                by_index[index] = found if is_ascii else _to_character_offsets(data, found)
        return by_index

    def _candidates(self, encoded: list[bytes], joined: bytes) -> Iterator[tuple[int, int]]:
        """Yield the texts that may hold a match, each with the offset before which none starts."""
        starts, index = list(accumulate([len(data) + 1 for data in encoded], initial=0)), 0
        while index < len(encoded):
            start, end = self._search_any(joined, starts[index], len(joined))[0]
            if start < 0:
                return
            first, index = bisect_right(starts, start) - 1, bisect_right(starts, max(start, end - 1))
            yield first, start - starts[first]
            for crossed in range(first + 1, index):
                yield crossed, 0

    def _matches(self, data: bytes, start: int) -> Iterator[tuple[int, Spans]]:
        """Yield the matches in one text from `start` on, each with the number of its pattern.

        In a long text the combined pattern leads from one match to the next, so that the text is read
        once. In a short or a crowded one it is cheaper that each pattern which occurs there reads it.
        """
        ends, size = [0] * len(self._patterns), len(data)
        led = memoryview(b"\n" + data)  # `led[start]` is the byte before `start`, which ^ and \b depend on.
        for _ in range(min(size // _STEP_BYTES, _MOST_STEPS)):
            for n in self._after_one_byte.Match(led[start:]) or ():
                if ends[n] <= start and (spans := self._anchored[n](data, start, size))[0][0] >= 0:
                    ends[n] = spans[0][1]
                    yield n, spans
            if start >= size or (start := self._search_any(data, start + 1, size)[0][0]) < 0:
                return
        for n in self._within.Match(led[start:]) or ():
            at = max(start, ends[n])
            while at <= size and (spans := self._searches[n](data, at, size))[0][0] >= 0:
                at = max(at + 1, spans[0][1])
                yield n, spans


def _to_character_offsets(data: bytes, in_bytes: Sequence[PatternMatch]) -> list[PatternMatch]:
    offsets = sorted({0, *(offset for found in in_bytes for offset in (*found[:2], *found[3:]))})
    lengths = (len(data[start:end].decode(errors="surrogatepass")) for start, end in pairwise(offsets))
    at = dict(zip(offsets, accumulate(lengths, initial=0), strict=True))
    return [
        PatternMatch(at[start], at[end], pattern, at[match_start], at[match_end])
        for start, end, pattern, match_start, match_end in in_bytes
    ]


finder = lru_cache(maxsize=16)(Finder)
