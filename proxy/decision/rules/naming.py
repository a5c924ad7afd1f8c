"""Collects the names that renames find in a request, and locates every occurrence of each."""

import hashlib
import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate

from proxy.decision.rules.finder import ExcessError, PatternMatch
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


class BlockNames:
    """The names in one block. They are looked for in its unescaped texts, so no escape hides one."""

    def __init__(self, texts: Sequence[str], plain: Sequence[str]) -> None:
        self._texts = texts
        self._plain = plain
        self.rules: dict[str, set[str]] = defaultdict(set)
        """Each name, with the renames that found it."""
        self.groups: list[tuple[str, tuple[int, int]]] = []
        """Each word that holds a pattern's group, as with `run-(\\w+)`, and where in it the group is."""
        self._short: list[Occurrence] = []
        self._unescaped: dict[int, UnescapedText] = {}
        self._holds_json: dict[int, bool] = {}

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
            self.groups.append((word, (start - left, end - left)))
            if len(group) >= MIN_NAME_LENGTH:
                self.rules[group].add(rule)
        if len(word) < MIN_NAME_LENGTH and not (
            extends_word(text[left - 1 : left], word[0]) or extends_word(text[right : right + 1], word[-1])
        ):
            self._short.append((index, left, right, word))

    def locate(self, names: Collection[str]) -> list[Occurrence]:
        """Locate names in the unescaped texts, in order."""
        if not (names and (spans := find_names(_BETWEEN.join(self._plain), names))):
            return []
        occurrences, starts = [], list(accumulate([len(text) + 1 for text in self._plain], initial=0))
        for start, end, name in spans:
            index = bisect_right(starts, start) - 1
            occurrences.append((index, start - starts[index], end - starts[index], name))
        return occurrences

    def occurrences(self, names: "Names") -> list[Occurrence]:
        """Locate a request's names in the original texts. Of a word, only the pattern's group is given."""
        located, occurrences = self.locate(names.long), []
        for index, start, end, name in _add_short_names(located, self._short) if self._short else located:
            if group := names.groups.get(name):
                start, end = start + group[0], start + group[1]
            if self._plain[index] is not self._texts[index]:
                start, end = self._offset_in_source(index, start), self._offset_in_source(index, end)
            occurrences.append((index, start, end, name))
        self._unescaped.clear()  # It is large, and the block may be remembered.
        return occurrences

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
        """Find where a match ends. In JSON it stops at the closing quote, even if `\\S+` would go on."""
        read, source = self._plain[index], self._texts[index]
        quote = read.find('"', found.start, found.end)
        while quote >= 0 and source[self._offset_in_source(index, quote)] != '"':
            quote = read.find('"', quote + 1, found.end)
        if quote >= 0 and index not in self._holds_json:
            self._holds_json[index] = _is_json(source)
        return quote if quote >= 0 and self._holds_json[index] else found.end


class Names:
    """The names of one request, from all its blocks."""

    def __init__(self, blocks: Sequence[BlockNames], folders: Iterable[str], most: int) -> None:
        """Gather them, and add the folder that Runic started in. Raises ExcessError past `most` names."""
        self._blocks = blocks
        self.rules: dict[str, set[str]] = defaultdict(set)
        groups = []
        for block in blocks:
            groups += block.groups
            for name, rules in block.rules.items():
                self.rules[name] |= rules
        if len(self.rules) > most:
            raise ExcessError(f"they find more than {most:,} names")
        for folder in folders:
            if len(folder) >= MIN_NAME_LENGTH:
                self.rules.setdefault(folder, {FOLDER})
        self.long = [name for name in self.rules if len(name) >= MIN_NAME_LENGTH]
        """Those that are renamed wherever they stand."""
        self.groups = dict(reversed(groups))
        self.groups_differ = len(set(groups)) > len(self.groups)
        """Whether a word was found with two different groups. The first counts."""
        self.digest = hashlib.sha256(repr((self.long, self.groups)).encode()).digest()
        """Stands for all that decides where in a block the names are."""

    def occur_in(self, texts: Iterable[str]) -> bool:
        joined = _BETWEEN.join(texts)
        return any(name in joined for name in self.long)

    def nested(self, located: Collection[str]) -> Iterator[str]:
        """Yield the names that occur only within other names, in a fixed order. An answer may hold them."""
        left = set(self.long).difference(located)
        for word in located:
            if word in self.groups and (group := word[slice(*self.groups[word])]) in left:
                left.remove(group)
                yield group
        while left and (inner := [name for block in self._blocks for *_, name in block.locate(left)]):
            left.difference_update(inner)
            yield from dict.fromkeys(inner)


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
