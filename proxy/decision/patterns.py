"""The patterns of masks and renames: checking them, and finding them in many texts at once."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, islice
from typing import Any, NamedTuple

import re2

from proxy.limits import MAX_PATTERN_BYTES, MAX_PATTERNS, MIB

_TOKEN = re.compile(r"\\Q.*?(?:\\E|\Z)|\\.|\(\?[a-zA-Z]*-[a-zA-Z]*m", re.DOTALL)
"""An escape, quoted text, or a flag that turns multi-line mode off."""
_LINE_ANCHORS = {r"\A": "(?:^)", r"\z": "(?:$)"}
_ANY_TEXT = "(?s:.)"
_PROBES = (b"", b"a", b" ", b"a b\n\n1.")
"""Texts in which a pattern such as `\\b` shows that it can match nothing at all."""
_SHOWN_CHARS = 80
_KNOWN_BYTES = 4 * MIB
_ITEM_BYTES = 200
"""About what it takes to remember a text, besides its characters, or a match."""


def _options(**chosen: object) -> Any:
    options = re2.Options()
    for name, value in {"log_errors": False, **chosen}.items():
        setattr(options, name, value)
    return options


def _compiled(pattern: str, **options: object) -> Any:
    return re2.compile(pattern.encode(), _options(**options))


def _fault(pattern: str) -> str | None:
    try:
        size = len(pattern.encode())
    except UnicodeError:
        return "is not UTF-8"
    if size > MAX_PATTERN_BYTES:
        return f"has {size:,} bytes, and at most {MAX_PATTERN_BYTES:,} are allowed"
    try:
        compiled = _compiled(pattern)
    except re2.error as error:
        return f"is not an RE2 pattern ({error.args[0].decode(errors='replace')})"
    if r"\C" in _TOKEN.findall(pattern):
        return r"has \C, which could split a character; use a dot"
    if any(match.start() == match.end() for probe in _PROBES for match in compiled.finditer(probe)):
        return "matches the empty string; make it ask for at least one character"
    return None


def check_patterns(patterns: Iterable[str], *, beside: Sequence[str] = ()) -> tuple[str, ...]:
    """Raises ValueError, which names the bad one. Those `beside` count towards the limit."""
    distinct = tuple(dict.fromkeys(patterns))
    if (count := len(distinct) + len(beside)) > MAX_PATTERNS:
        raise ValueError(
            f"at most {MAX_PATTERNS} patterns can be given, masks and renames together, not {count}"
        )
    for pattern in distinct:
        if fault := _fault(pattern):
            shown = pattern if len(pattern) <= _SHOWN_CHARS else pattern[:_SHOWN_CHARS] + "…"
            raise ValueError(f"'{shown.encode(errors='replace').decode()}' {fault}")
    return distinct


def _loosened(pattern: str) -> str:
    """A pattern that matches wherever this one would, in texts that are joined by line ends."""
    if any(token.startswith((r"\Q", "(")) for token in _TOKEN.findall(pattern)):
        return _ANY_TEXT
    return f"(?m:{_TOKEN.sub(lambda token: _LINE_ANCHORS.get(token[0], token[0]), pattern)})"


class Found(NamedTuple):
    """Where a pattern's first group, or else its whole match, is in a text. It is never empty."""

    start: int
    end: int
    pattern: str
    match_start: int
    match_end: int


class Finder:
    """Finds each pattern by itself, so that none depends on another or on their order.

    Few strings of a request hold any match. One pass over them all sieves those out, and a second over
    each of those says which patterns are worth running on it. The outcome is remembered, since each
    request of a conversation repeats the turns before it.
    """

    def __init__(self, patterns: tuple[str, ...]) -> None:
        self._patterns = [(pattern, _compiled(pattern)) for pattern in patterns]
        self._known: dict[str, Sequence[Found]] = {}
        self._known_bytes = 0
        loose = [_loosened(pattern) for pattern in patterns]
        try:
            self._sieve_with(loose)
        except re2.error:  # Together they are too large.
            self._sieve_with([_ANY_TEXT] * len(loose))

    def _sieve_with(self, loose: list[str]) -> None:
        self._any = _compiled("|".join(loose), never_capture=True)
        self._which = re2.Set.SearchSet(_options())
        for pattern in loose:
            self._which.Add(pattern)
        self._which.Compile()

    def find(self, texts: Sequence[str], most: int) -> dict[int, Sequence[Found]] | None:
        """The matches of each text that has any, by its index. None if there are more than `most`."""
        known = list(map(self._known.get, texts))
        if None in known:
            new = [text for text, matches in zip(texts, known, strict=True) if matches is None]
            if (searched := self._search(list(dict.fromkeys(new)), most)) is None:
                return None
            self._remember(searched)
            known = list(map(searched.get, texts, known))
        found = {index: matches for index, matches in enumerate(known) if matches}
        return found if sum(map(len, found.values())) <= most else None

    def _search(self, texts: list[str], most: int) -> dict[str, Sequence[Found]] | None:
        searched: dict[str, Sequence[Found]] = dict.fromkeys(texts, ())
        encoded = [text.encode("utf-8", "surrogatepass") for text in texts]
        for index, first in self._candidates(encoded):
            matches = list(islice(self._in_one(texts[index], encoded[index], first), most + 1))
            searched[texts[index]], most = matches, most - len(matches)
            if most < 0:
                return None
        return searched

    def _in_one(self, text: str, data: bytes, first: int) -> Iterator[Found]:
        for n in self._which.Match(data[max(0, first - 1) :]) or ():
            pattern, compiled = self._patterns[n]
            found = _matches(pattern, compiled, data, first)
            yield from found if len(data) == len(text) else _in_characters(data, found)

    def _remember(self, searched: dict[str, Sequence[Found]]) -> None:
        """In a plain dict, which threads can share."""
        size = sum(map(len, searched)) + _ITEM_BYTES * (len(searched) + sum(map(len, searched.values())))
        if size > _KNOWN_BYTES // 2:
            return
        if self._known_bytes + size > _KNOWN_BYTES:
            self._known, self._known_bytes = {}, 0
        self._known.update(searched)
        self._known_bytes += size

    def _candidates(self, encoded: list[bytes]) -> Iterator[tuple[int, int]]:
        """The texts that may hold a match, each with the offset before which none starts."""
        joined = b"\n".join(encoded)
        match = self._any.search(joined)
        if match is None:
            return
        starts = list(accumulate([len(data) + 1 for data in encoded], initial=0))
        while match:
            start, end = match.span()
            first, last = bisect_right(starts, start) - 1, bisect_right(starts, max(start, end - 1)) - 1
            yield first, start - starts[first]
            yield from ((index, 0) for index in range(first + 1, last + 1))
            match = self._any.search(joined, starts[last + 1]) if last + 1 < len(encoded) else None


def _matches(pattern: str, compiled: Any, data: bytes, first: int) -> Iterator[Found]:
    group = min(1, compiled.groups)
    for match in compiled.finditer(data, first):
        start, end = match.span(group)
        if start < end:
            yield Found(start, end, pattern, *match.span())


def _in_characters(data: bytes, in_bytes: Iterable[Found]) -> Iterator[Found]:
    done = characters = 0

    def counted(offset: int) -> int:
        nonlocal done, characters
        done, characters = offset, characters + len(data[done:offset].decode(errors="surrogatepass"))
        return characters

    for start, end, pattern, match_start, match_end in in_bytes:
        match_start, start, end, match_end = map(counted, (match_start, start, end, match_end))
        yield Found(start, end, pattern, match_start, match_end)


finder = lru_cache(maxsize=16)(Finder)
