"""The names in a request: which the renames found, and where each stands."""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import accumulate
from typing import NamedTuple

from proxy.decision.patterns import Found
from proxy.dialects.jsontext import parses
from proxy.dialects.names import MIN_NAME_LENGTH, Unescaped, find_names, touches
from proxy.util.rules import FOLDER

_BETWEEN = "\0"
_LONGEST_ESCAPE = len(r"\ud83d\ude00")


def _is_json(text: str) -> bool:
    return text.lstrip().startswith(("{", "[")) and parses(text.encode(errors="replace"))


def as_read(text: str) -> str:
    """A JSON text, such as an earlier turn's tool arguments, with its escapes read. Any other as it is."""
    if "\\" not in text or not _is_json(text):
        return text
    inside = text.replace("\\\\", r"\u005c").replace('\\"', r"\u0022").replace('"', r"\"")
    read: str = json.loads(f'"{inside}"', strict=False)
    return read


class Stand(NamedTuple):
    """Where a name is in one of the texts."""

    text: int
    start: int
    end: int
    name: str


class Names:
    """Names are found, and looked for, in texts as they are read, and so whatever their spelling."""

    def __init__(self, texts: Sequence[str], read: Sequence[str]) -> None:
        self._texts = texts
        self._read = read
        self.patterns: dict[str, set[str]] = defaultdict(set)
        """Each name, with the renames that found it."""
        self.cores: dict[str, tuple[int, int]] = {}
        """For a word that holds a pattern's group, as with `run-(\\w+)`: where in it the group is."""
        self._short: list[Stand] = []
        self._unescaped: dict[int, Unescaped] = {}
        self._holds_json = cache(lambda index: _is_json(texts[index]))

    def add_folder(self, folder: str) -> None:
        """If a pattern has found it too, it makes no difference where Runic started."""
        if len(folder) >= MIN_NAME_LENGTH:
            self.patterns.setdefault(folder, {FOLDER})

    def add(self, index: int, found: Found) -> None:
        text, start, end = self._read[index], found.start, self._end_in_string(index, found)
        left, right = start, end
        while left > found.match_start and touches(text[left - 1]):
            left -= 1
        while right < found.match_end and touches(text[right]):
            right += 1
        word, core = text[left:right], text[start:end]
        if not core or _BETWEEN in word:
            return
        self.patterns[word].add(found.pattern)
        if word != core:
            self.cores.setdefault(word, (start - left, end - left))
            if len(core) >= MIN_NAME_LENGTH:
                self.patterns[core].add(found.pattern)
        if len(word) < MIN_NAME_LENGTH and not (
            touches(text[left - 1 : left]) or touches(text[right : right + 1])
        ):
            self._short.append(Stand(index, left, right, word))

    def stands(self) -> list[Stand]:
        """In order and apart, by their offsets in the texts themselves. Of a word, its core."""
        long = list(self._standing([name for name in self.patterns if len(name) >= MIN_NAME_LENGTH]))
        return [self._in_source(stand) for stand in _with_short(long, self._short)]

    def beside(self, standing: Collection[str]) -> Iterator[str]:
        """The names that stand only within other names, in a fixed order. An answer may still hold them."""
        left = {name for name in self.patterns if len(name) >= MIN_NAME_LENGTH and name not in standing}
        for word in standing:
            if word in self.cores and (core := word[slice(*self.cores[word])]) in left:
                left.remove(core)
                yield core
        while inner := dict.fromkeys(stand.name for stand in self._standing(left)):
            left.difference_update(inner)
            yield from inner

    @cached_property
    def _joined(self) -> str:
        return _BETWEEN.join(self._read)

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate([len(text) + 1 for text in self._read], initial=0))

    def _standing(self, names: Collection[str]) -> Iterator[Stand]:
        for start, end, name in find_names(self._joined, names) if names else ():
            index = bisect_right(self._starts, start) - 1
            yield Stand(index, start - self._starts[index], end - self._starts[index], name)

    def _offset_in_source(self, index: int, offset: int) -> int:
        if self._read[index] is self._texts[index]:
            return offset
        known = self._unescaped.get(index)
        if known is None or len(known.text) < min(offset + _LONGEST_ESCAPE, len(self._read[index])):
            # A path is mostly at the head of long arguments, whose many escapes are slow to place.
            head = self._texts[index][: 2 * _LONGEST_ESCAPE * (offset + _LONGEST_ESCAPE)]
            known = self._unescaped[index] = Unescaped(head)
        return known.in_source(offset)

    def _in_source(self, stand: Stand) -> Stand:
        index, start, _, name = stand
        left, right = self.cores.get(name) or (0, len(name))
        return Stand(
            index,
            self._offset_in_source(index, start + left),
            self._offset_in_source(index, start + right),
            name,
        )

    def _end_in_string(self, index: int, found: Found) -> int:
        """In a JSON text a name ends with the string that it is in, even if `\\S+` would go on."""
        read, source = self._read[index], self._texts[index]
        quote = read.find('"', found.start, found.end)
        while quote >= 0 and source[self._offset_in_source(index, quote)] != '"':
            quote = read.find('"', quote + 1, found.end)
        return quote if quote >= 0 and self._holds_json(index) else found.end


def _with_short(long: list[Stand], short: Iterable[Stand]) -> list[Stand]:
    """A short name could be any word or number, so it counts only where it was matched, and is free."""
    kept: list[Stand] = []
    for stand in sorted([*long, *short], key=lambda stand: (stand.text, stand.start, -stand.end)):
        if kept and kept[-1].text == stand.text and kept[-1].end > stand.start:
            if len(stand.name) < MIN_NAME_LENGTH:
                continue
            kept.pop()
        kept.append(stand)
    return kept
