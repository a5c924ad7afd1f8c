"""Finds the matches of many patterns in many texts, reading most of the text only once."""

import time
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import re2

from proxy.decision.rules.patterns import ANY_TEXT, compile_pattern, compile_set, loosen, quote_pattern
from proxy.limits import MIB

_KNOWN_BYTES = 4 * MIB
_ITEM_BYTES = 200
"""About what it takes to remember a text, besides its characters, or a match."""
_STEP_BYTES = 2000
"""A step from one match to the next costs about as much as reading this many bytes once more."""
_MOST_STEPS = 100

_SPARE_S = 1.0
_BYTE_S = 1e-6
_MATCH_S = 20e-6
"""The processor time allowed for a search, for each of its bytes and for each match. Far less is usual."""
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


class _SearchBudget:
    """The matches and the time that one search may take.

    RE2 finds one match in linear time. But a pattern such as `a.*b|a` reads far past each of its matches,
    so finding them all would take quadratic time.
    """

    def __init__(self, most: int, size: int) -> None:
        self._most = most
        self._count = self._found = 0
        self._deadline = time.thread_time() + _SPARE_S + size * _BYTE_S

    def spend(self, pattern: str, found: bool) -> None:
        """Count one match. If its group is empty it is not `found`, but it has still taken time."""
        self._count = count = self._count + 1
        self._found += found
        if self._found > self._most:
            raise too_many_matches(self._most)
        if count % _MATCHES_BETWEEN_CHECKS == 0 and time.thread_time() > self._deadline + count * _MATCH_S:
            raise ExcessError(f"{quote_pattern(pattern)} reads too far past each of its matches")


def too_many_matches(most: int) -> ExcessError:
    return ExcessError(f"they match in more than {most:,} places")


class Finder:
    """Finds each pattern by itself, so that none depends on another or on their order.

    Few strings of a request hold any match, so all the patterns first go over all the strings as one.
    What was found in a string is remembered, since each request of a conversation repeats the turns before.
    """

    def __init__(self, patterns: tuple[str, ...]) -> None:
        self._patterns = patterns
        self._compiled = [compile_pattern(pattern) for pattern in patterns]
        self._groups = [min(1, regex.groups) for regex in self._compiled]
        self._known: dict[str, Sequence[PatternMatch]] = {}
        self._known_bytes = 0
        try:
            self._combine([loosen(pattern) for pattern in patterns])
        except re2.error:  # Together they are too large.
            self._combine([ANY_TEXT] * len(patterns))

    def _combine(self, loose: list[str]) -> None:
        self._any = compile_pattern("|".join(loose), never_capture=True)
        self._within = compile_set(loose)
        self._after_one_byte = compile_set((rf"\C{pattern}" for pattern in loose), at_start=True)

    def find(self, texts: Sequence[str], most: int) -> dict[int, Sequence[PatternMatch]]:
        """Return the matches of each text that has any, by index. Raises ExcessError past `most` of them."""
        known = list(map(self._known.get, texts))
        if None in known:
            new = [text for text, matches in zip(texts, known, strict=True) if matches is None]
            searched = self._search(list(dict.fromkeys(new)), most)
            self._remember(searched)
            known = list(map(searched.get, texts, known))
        found = {index: matches for index, matches in enumerate(known) if matches}
        if sum(map(len, found.values())) > most:
            raise too_many_matches(most)
        return found

    def _search(self, texts: list[str], most: int) -> dict[str, Sequence[PatternMatch]]:
        searched: dict[str, Sequence[PatternMatch]] = dict.fromkeys(texts, ())
        encoded = [text.encode("utf-8", "surrogatepass") for text in texts]
        joined = b"\n".join(encoded)
        budget = _SearchBudget(most, len(joined))
        for index, first in self._candidates(encoded, joined):
            text, data, found = texts[index], encoded[index], []
            for n, match in self._matches(data, first):
                start, end = match.span(self._groups[n])
                budget.spend(pattern := self._patterns[n], start < end)
                if start < end:
                    found.append(PatternMatch(start, end, pattern, *match.span()))
            searched[text] = found if len(data) == len(text) else _to_character_offsets(data, found)
        return searched

    def _candidates(self, encoded: list[bytes], joined: bytes) -> Iterator[tuple[int, int]]:
        """Yield the texts that may hold a match, each with the offset before which none starts."""
        match = self._any.search(joined)
        if match is None:
            return
        starts = list(accumulate([len(data) + 1 for data in encoded], initial=0))
        while match:
            start, end = match.span()
            first, last = bisect_right(starts, start) - 1, bisect_right(starts, max(start, end - 1)) - 1
            yield first, start - starts[first]
            for index in range(first + 1, last + 1):
                yield index, 0
            match = self._any.search(joined, starts[last + 1]) if last + 1 < len(encoded) else None

    def _matches(self, data: bytes, start: int) -> Iterator[tuple[int, Any]]:
        """Yield the matches in one text from `start` on, each with the number of its pattern.

        In a long text the combined pattern leads from one match to the next, so that the text is read
        once. In a short or a crowded one it is cheaper that each pattern which occurs there reads it.
        """
        ends: dict[int, int] = {}
        led = memoryview(b"\n" + data)  # `led[start]` is the byte before `start`, which ^ and \b depend on.
        for _ in range(min(len(data) // _STEP_BYTES, _MOST_STEPS)):
            for n in self._after_one_byte.Match(led[start:]) or ():
                if ends.get(n, 0) <= start and (match := self._compiled[n].match(data, start)):
                    ends[n] = match.end()
                    yield n, match
            if start >= len(data) or not (following := self._any.search(data, start + 1)):
                return
            start = following.start()
        for n in self._within.Match(led[start:]) or ():
            for match in self._compiled[n].finditer(data, max(start, ends.get(n, 0))):
                yield n, match

    def _remember(self, searched: dict[str, Sequence[PatternMatch]]) -> None:
        """Keep what was found for the next request, in a plain dict, which threads can share."""
        size = sum(map(len, searched)) + _ITEM_BYTES * (len(searched) + sum(map(len, searched.values())))
        if size > _KNOWN_BYTES // 2:
            return
        if self._known_bytes + size > _KNOWN_BYTES:
            self._known, self._known_bytes = {}, 0
        self._known.update(searched)
        self._known_bytes += size


def _to_character_offsets(data: bytes, in_bytes: Sequence[PatternMatch]) -> list[PatternMatch]:
    offsets = sorted({0, *(offset for found in in_bytes for offset in (*found[:2], *found[3:]))})
    lengths = (len(data[start:end].decode(errors="surrogatepass")) for start, end in pairwise(offsets))
    at = dict(zip(offsets, accumulate(lengths, initial=0), strict=True))
    return [
        PatternMatch(at[start], at[end], pattern, at[match_start], at[match_end])
        for start, end, pattern, match_start, match_end in in_bytes
    ]


finder = lru_cache(maxsize=16)(Finder)
