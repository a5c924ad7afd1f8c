"""The names in a request: which the renames found, and where each stands."""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, count
from operator import add

from proxy.decision.rules.finder import Found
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


Stand = tuple[int, int, int, str]
"""Where a name is: the index of a text, a start and an end in it, and the name."""


class Names:
    """The names of one request. They are looked for in its texts `as_read`, so escapes do not hide one."""

    def __init__(self, texts: Sequence[str], read: Sequence[str]) -> None:
        self._texts = texts
        self._read = read
        self.patterns: dict[str, set[str]] = defaultdict(set)
        """Each name, with the renames that found it."""
        self.cores: dict[str, tuple[int, int]] = {}
        """For a word that holds a pattern's group, as with `run-(\\w+)`: where in it the group is."""
        self._short: list[Stand] = []
        self._unescaped: dict[int, Unescaped] = {}
        self._holds_json: dict[int, bool] = {}

    def add_folder(self, folder: str) -> None:
        """Adds the folder that Runic started in, unless a pattern has found it already."""
        if len(folder) >= MIN_NAME_LENGTH:
            self.patterns.setdefault(folder, {FOLDER})

    def add(self, index: int, found: Found) -> None:
        """Adds what a rename matched. A group that is a part of a word brings that whole word."""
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
            self._short.append((index, left, right, word))

    def stands(self) -> list[Stand]:
        """Where each name stands in the texts themselves, in order. Of a word, only its core is given."""
        stands = self._standing([name for name in self.patterns if len(name) >= MIN_NAME_LENGTH])
        if self._short:
            stands = _with_short(stands, self._short)
        return list(map(self._in_source, stands))

    def beside(self, standing: Collection[str]) -> Iterator[str]:
        """The names that stand only within other names, in a fixed order. An answer may still hold them."""
        left = {name for name in self.patterns if len(name) >= MIN_NAME_LENGTH and name not in standing}
        for word in standing:
            if word in self.cores and (core := word[slice(*self.cores[word])]) in left:
                left.remove(core)
                yield core
        while inner := dict.fromkeys(name for *_, name in self._standing(left)):
            left.difference_update(inner)
            yield from inner

    @cached_property
    def _joined(self) -> str:
        return _BETWEEN.join(self._read)

    @cached_property
    def _starts(self) -> list[int]:
        return list(map(add, accumulate(map(len, self._read), initial=0), count()))

    def _standing(self, names: Collection[str]) -> list[Stand]:
        if not names:
            return []
        stands, starts = [], self._starts
        for start, end, name in find_names(self._joined, names):
            index = bisect_right(starts, start) - 1
            stands.append((index, start - starts[index], end - starts[index], name))
        return stands

    def _in_source(self, stand: Stand) -> Stand:
        index, start, end, name = stand
        if core := self.cores.get(name):
            start, end = start + core[0], start + core[1]
        if self._read[index] is not self._texts[index]:
            start, end = self._offset_in_source(index, start), self._offset_in_source(index, end)
        return index, start, end, name

    def _offset_in_source(self, index: int, offset: int) -> int:
        """A path is mostly at the head of long arguments, so their escapes are read only as far as needed."""
        source, known = self._texts[index], self._unescaped.get(index)
        if self._read[index] is source or (known is None and source.find("\\", 0, offset) < 0):
            return offset
        if known is None or len(known.text) < min(offset + _LONGEST_ESCAPE, len(self._read[index])):
            head = source[: 2 * _LONGEST_ESCAPE * (offset + _LONGEST_ESCAPE)]
            known = self._unescaped[index] = Unescaped(head)
        return known.in_source(offset)

    def _end_in_string(self, index: int, found: Found) -> int:
        """In a JSON text a name ends with the string that it is in, even if `\\S+` would go on."""
        read, source = self._read[index], self._texts[index]
        quote = read.find('"', found.start, found.end)
        while quote >= 0 and source[self._offset_in_source(index, quote)] != '"':
            quote = read.find('"', quote + 1, found.end)
        if quote >= 0 and index not in self._holds_json:
            self._holds_json[index] = _is_json(source)
        return quote if quote >= 0 and self._holds_json[index] else found.end


def _with_short(long: list[Stand], short: Iterable[Stand]) -> list[Stand]:
    """Adds the places where a short name was matched, but for those that another name covers."""
    kept: list[Stand] = []
    for stand in sorted([*long, *short], key=lambda stand: (stand[0], stand[1], -stand[2])):
        index, start, _, name = stand
        if kept and kept[-1][0] == index and kept[-1][2] > start:
            if len(name) < MIN_NAME_LENGTH:
                continue
            kept.pop()
        kept.append(stand)
    return kept
