"""Applies masks and renames to one block of a request, and remembers the result.

Each request of a conversation repeats the turns before it, so most of its blocks need no work. What the
patterns find in a block depends on that block alone. What is hidden there also depends on the request's
names, which may come from any block, so that is worked out again when they change.
"""

import sys
import threading
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from blake3 import blake3
from msgspec import Struct

from proxy.decision.rules.finder import Finder, SearchBudget, finder
from proxy.decision.rules.naming import BlockNames, Names, unescape_json
from proxy.decision.rules.places import parse_place
from proxy.decision.rules.strings import Block, Strings
from proxy.decision.signature import quote
from proxy.limits import MIB
from proxy.util.lru import Lru, RepeatDetector
from proxy.util.rules import FOLDER, Rules, split_rule

_KNOWN_BYTES = 64 * MIB
_BLOCK_OVERHEAD_BYTES = 3000
_ITEM_BYTES = 400
"""About what it takes to remember a text, a key, a match or a hidden part, besides its characters."""


class HiddenSpan(NamedTuple):
    """A part of one string that is masked or renamed."""

    start: int
    end: int
    rules: tuple[str, ...] = ()
    """The masks that cover it. The renames of a name are filled in only by `ShapedRequest.spans`."""
    name: str = ""
    """Empty if it is masked."""


Hole = str | tuple[str, ...]
"""What a placeholder is for: a name, or some masks."""


class Template(Struct, frozen=True):
    """A block's JSON with a hole for each hidden part."""

    names_digest: bytes
    pieces: list[bytearray]
    holes: list[Hole]
    """One goes between each two pieces."""
    masked: list[str]
    """The masked texts, in order."""
    spans: dict[int, list[HiddenSpan]]
    """By the index of their text, in order."""
    occurrences: int
    """How often the names occur."""


class _Search(Struct, frozen=True):
    """The rules that apply at one place, by their pattern."""

    finder: Finder
    masks: Mapping[str, list[str]]
    renames: Mapping[str, list[str]]


class _PlacedRules:
    """Sorts strings by the rules that apply to them, so that each string is searched once."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.token = object()
        """Stands for these rules in what is remembered, which must not keep their patterns in memory."""
        every = (split_rule(rule)[1] for rule in rules.mask + rules.rename)
        self._places = {at: parse_place(at) for at in every if at}
        self._with_pointers = [(at, place) for at, place in self._places.items() if place.pointers]
        self._search_at = lru_cache(maxsize=64)(self._make_search)

    def searches(self, strings: Strings) -> Iterator[tuple[_Search, list[int]]]:
        """Yield each search with the indices of the texts that it applies to."""
        for kind, indices in strings.indices_by_kind().items():
            for pointed_at, some in self._group_by_pointers(strings, indices).items():
                if some and (search := self._search_at(kind, *pointed_at)):
                    yield search, some

    def _group_by_pointers(self, strings: Strings, indices: list[int]) -> dict[tuple[str, ...], list[int]]:
        """Group texts by the places whose pointers cover them."""
        if not self._with_pointers:
            return {(): indices}
        groups = defaultdict(list)
        for index in indices:
            steps = strings.steps(index)
            groups[tuple(at for at, place in self._with_pointers if place.covers(steps))].append(index)
        return groups

    def _make_search(self, kind: str, *pointed_at: str) -> _Search | None:
        def by_pattern(rules: Iterable[str]) -> dict[str, list[str]]:
            applying = defaultdict(list)
            for rule in rules:
                pattern, at = split_rule(rule)
                if pattern != FOLDER and (not at or at in pointed_at or kind in self._places[at].kinds):
                    applying[pattern].append(rule)
            return dict(applying)

        masks, renames = by_pattern(self.rules.mask), by_pattern(self.rules.rename)
        return _Search(finder(tuple(masks | renames)), masks, renames) if masks or renames else None


_placed = lru_cache(maxsize=16)(_PlacedRules)


class SearchedBlock:
    """A block, and what the patterns found in it. Requests and threads share it."""

    def __init__(self, key: Hashable, strings: Strings, placed: _PlacedRules, budget: SearchBudget) -> None:
        """Run the masks over the strings as they are, and the renames over them with JSON's escapes read."""
        texts = strings.texts
        plain = list(map(unescape_json, texts)) if placed.rules.rename else texts
        self.strings = strings
        self.names = BlockNames(texts, plain)
        self.matches = 0
        self._key = key
        self._masks: dict[int, list[HiddenSpan]] = defaultdict(list)
        self._template: Template | None = None
        for search, indices in placed.searches(strings):
            escaped = [n for n in indices if plain[n] is not texts[n]] if search.renames else []
            searched = [*map(texts.__getitem__, indices), *map(plain.__getitem__, escaped)]
            for n, matches in search.finder.find(searched, budget).items():
                index = indices[n] if n < len(indices) else escaped[n - len(indices)]
                masks = search.masks if searched[n] is texts[index] else {}
                renames = search.renames if searched[n] is plain[index] else {}
                self.matches += len(matches)
                for match in matches:
                    for rule in masks.get(match.pattern, ()):
                        self._masks[index].append(HiddenSpan(match.start, match.end, (rule,)))
                    for rule in renames.get(match.pattern, ()):
                        self.names.add(index, match, rule)

    def template(self, names: Names) -> Template:
        """Hide what is masked, and these names."""
        earlier = self._template
        if earlier and earlier.names_digest == names.digest:
            return earlier
        template = self._template = self._make_template(names)
        if earlier or _seen.is_repeat(self._key):
            strings = self.strings
            items = len(strings.texts) + len(strings.keys) + self.matches + len(template.holes)
            # The texts are also held unescaped, and the JSON also in the template.
            characters = 2 * (sum(map(sys.getsizeof, strings.texts)) + len(strings.json))
            size = characters + _ITEM_BYTES * items + _BLOCK_OVERHEAD_BYTES
            with _known_lock:
                _known.put(self._key, self, size)
        return template

    def _make_template(self, names: Names) -> Template:
        found = defaultdict(list, {index: own.copy() for index, own in self._masks.items()})
        occurrences = self.names.occurrences(names)
        for index, start, end, name in occurrences:
            found[index].append(HiddenSpan(start, end, (), name))
        spans = {index: _resolve_overlaps(found[index]) for index in sorted(found)}
        if not spans:
            return Template(names.digest, [self.strings.json], [], [], spans, 0)
        json, copied = memoryview(self.strings.json), 0
        pieces, holes, masked = [bytearray()], [], []
        for index, own in spans.items():
            text, done = self.strings.texts[index], 0
            _, opens, closes = self.strings.spots[index]
            pieces[-1] += json[copied:opens]
            for start, end, masks, name in own:
                pieces[-1] += quote(text[done:start])  # Copied, since orjson's bytes keep much spare room.
                pieces.append(bytearray())
                holes.append(name or masks)
                done = end
                if not name:
                    masked.append(text[start:end])
            pieces[-1] += quote(text[done:])
            copied = closes
        pieces[-1] += json[copied:]
        return Template(names.digest, pieces, holes, masked, spans, len(occurrences))


_known: Lru[Hashable, SearchedBlock] = Lru(_KNOWN_BYTES)
_known_lock = threading.Lock()
_seen = RepeatDetector()


def search_blocks(
    blocks: Iterable[Block], rules: Rules, most_matches: int, *, with_keys: bool = False
) -> list[SearchedBlock]:
    """Search the blocks that are not remembered. Raises ExcessError, and ValueError as `canonical` does."""
    placed, budget = _placed(rules), SearchBudget(most_matches)
    searched: list[SearchedBlock] = []
    for at, value, identity in blocks:
        answered = bool(at.first) and searched[-1].strings.answered
        key = placed.token, at, answered, with_keys, blake3(identity).digest()
        with _known_lock:
            block = _known.get(key)
        if block is None:
            strings = Strings(value, at, answered=answered, with_keys=with_keys)
            block = SearchedBlock(key, strings, placed, budget)
        else:
            budget.count_found(block.matches)
        searched.append(block)
    return searched


def _drop_nested_spans(spans: list[HiddenSpan]) -> Iterator[HiddenSpan]:
    """Drop the spans that lie within another. Of a name and a mask with one span, the name counts."""
    last = HiddenSpan(0, 0)
    for span in sorted(spans, key=lambda span: (span.start, -span.end, span.rules)):
        if span.end > last.end or (span[:2] == last[:2] and last.rules):
            last = span
            yield span


def _resolve_overlaps(spans: list[HiddenSpan]) -> list[HiddenSpan]:
    """Join masks that overlap, and shorten a mask that overlaps a name."""
    spans.sort()
    if all(one.end <= following.start for one, following in pairwise(spans)):
        return spans
    kept: list[HiddenSpan] = []
    for span in _drop_nested_spans(spans):
        if kept and span.start < (last := kept[-1]).end:
            if last.name:
                span = span._replace(start=last.end)
            elif span.name:
                kept[-1] = last._replace(end=max(last.start, span.start))
            else:
                span = HiddenSpan(kept.pop().start, span.end, tuple(sorted({*last.rules, *span.rules})))
        kept.append(span)
    return kept
