"""Collects the names that renames find in a request, and locates every occurrence of each."""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, count
from operator import add

from proxy.decision.rules.finder import PatternMatch
from proxy.dialects.jsontext import parses
from proxy.dialects.names import MIN_NAME_LENGTH, UnescapedText, extends_word, find_names
from proxy.util.rules import FOLDER

_BETWEEN = "\0"
_LONGEST_ESCAPE = len(r"\ud83d\ude00")


def _is_json(text: str) -> bool:
    return text.lstrip().startswith(("{", "[")) and parses(text.encode(errors="replace"))


def unescape_json(text: str) -> str:
    """Decode the escapes of a JSON text, such as an earlier turn's tool arguments. Leave others alone."""
    if "\\" not in text or not _is_json(text):
        return text
    inside = text.replace("\\\\", r"\u005c").replace('\\"', r"\u0022").replace('"', r"\"")
    read: str = json.loads(f'"{inside}"', strict=False)
    return read


Occurrence = tuple[int, int, int, str]
"""Where a name is: the index of a text, a start and an end in it, and the name."""


class Names:
    """The names of one request. They are looked for in its unescaped texts, so no escape hides one."""

    def __init__(self, texts: Sequence[str], plain: Sequence[str]) -> None:
        self._texts = texts
        self._plain = plain
        self.rules: dict[str, set[str]] = defaultdict(set)
        """Each name, with the renames that found it."""
        self._groups: dict[str, tuple[int, int]] = {}
        """For a word that holds a pattern's group, as with `run-(\\w+)`: where in it the group is."""
        self._short: list[Occurrence] = []
        self._unescaped: dict[int, UnescapedText] = {}
        self._holds_json: dict[int, bool] = {}

    def add_folder(self, folder: str) -> None:
        """Add the folder that Runic started in, unless a pattern has found it already."""
        if len(folder) >= MIN_NAME_LENGTH:
            self.rules.setdefault(folder, {FOLDER})

    def add(self, index: int, found: PatternMatch, rule: str) -> None:
        """Add what a rename matched. A group that is a part of a word brings that whole word."""
        text, start, end = self._plain[index], found.start, self._end_in_string(index, found)
        left, right = start, end
        while left > found.match_start and extends_word(text[left - 1], text[left]):
            left -= 1
        while right < found.match_end and extends_word(text[right], text[right - 1]):
            right += 1
        word, group = text[left:right], text[start:end]
        if not group or _BETWEEN in word:
            return
        self.rules[word].add(rule)
        if word != group:
            self._groups.setdefault(word, (start - left, end - left))
            if len(group) >= MIN_NAME_LENGTH:
                self.rules[group].add(rule)
        if len(word) < MIN_NAME_LENGTH and not (
            extends_word(text[left - 1 : left], word[0]) or extends_word(text[right : right + 1], word[-1])
        ):
            self._short.append((index, left, right, word))

    def occurrences(self) -> list[Occurrence]:
        """Locate the names in the original texts, in order. Of a word, only the pattern's group is given."""
        occurrences = self._locate([name for name in self.rules if len(name) >= MIN_NAME_LENGTH])
        if self._short:
            occurrences = _add_short_names(occurrences, self._short)
        return list(map(self._map_to_source, occurrences))

    def nested(self, located: Collection[str]) -> Iterator[str]:
        """Yield the names that occur only within other names, in a fixed order. An answer may hold them."""
        left = {name for name in self.rules if len(name) >= MIN_NAME_LENGTH and name not in located}
        for word in located:
            if word in self._groups and (group := word[slice(*self._groups[word])]) in left:
                left.remove(group)
                yield group
        while inner := dict.fromkeys(name for *_, name in self._locate(left)):
            left.difference_update(inner)
            yield from inner

    @cached_property
    def _joined_texts(self) -> str:
        return _BETWEEN.join(self._plain)

    @cached_property
    def _starts(self) -> list[int]:
        return list(map(add, accumulate(map(len, self._plain), initial=0), count()))

    def _locate(self, names: Collection[str]) -> list[Occurrence]:
        if not names:
            return []
        occurrences, starts = [], self._starts
        for start, end, name in find_names(self._joined_texts, names):
            index = bisect_right(starts, start) - 1
            occurrences.append((index, start - starts[index], end - starts[index], name))
        return occurrences

    def _map_to_source(self, each: Occurrence) -> Occurrence:
        index, start, end, name = each
        if group := self._groups.get(name):
            start, end = start + group[0], start + group[1]
        if self._plain[index] is not self._texts[index]:
            start, end = self._offset_in_source(index, start), self._offset_in_source(index, end)
        return index, start, end, name

    def _offset_in_source(self, index: int, offset: int) -> int:
        """Map an offset back to the escaped text, reading no further than needed: paths mostly come early."""
        source, known = self._texts[index], self._unescaped.get(index)
        if self._plain[index] is source or (known is None and source.find("\\", 0, offset) < 0):
            return offset
        if known is None or len(known.text) < min(offset + _LONGEST_ESCAPE, len(self._plain[index])):
            head = source[: 2 * _LONGEST_ESCAPE * (offset + _LONGEST_ESCAPE)]
            known = self._unescaped[index] = UnescapedText(head)
        return known.in_source(offset)

    def _end_in_string(self, index: int, found: PatternMatch) -> int:
        """Find where a match ends. In a JSON text that is with its string, even if `\\S+` would go on."""
        read, source = self._plain[index], self._texts[index]
        quote = read.find('"', found.start, found.end)
        while quote >= 0 and source[self._offset_in_source(index, quote)] != '"':
            quote = read.find('"', quote + 1, found.end)
        if quote >= 0 and index not in self._holds_json:
            self._holds_json[index] = _is_json(source)
        return quote if quote >= 0 and self._holds_json[index] else found.end


def _add_short_names(long: list[Occurrence], short: Iterable[Occurrence]) -> list[Occurrence]:
    """Add the places where a short name was matched, but for those that another name covers."""
    kept: list[Occurrence] = []
    for each in sorted([*long, *short], key=lambda each: (each[0], each[1], -each[2])):
        index, start, _, name = each
        if kept and kept[-1][0] == index and kept[-1][2] > start:
            if len(name) < MIN_NAME_LENGTH:
                continue
            kept.pop()
        kept.append(each)
    return kept
