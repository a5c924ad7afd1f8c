"""Applies masks and renames to params, putting a placeholder in place of each hidden part.

The result is signed, so how a placeholder is written is part of the stored format.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

from proxy.decision.rules.finder import ExcessError, Finder, finder, too_many_matches
from proxy.decision.rules.naming import Names, Occurrence, unescape_json
from proxy.decision.rules.places import parse_place
from proxy.decision.rules.strings import Steps, Strings
from proxy.decision.signature import canonical, quote
from proxy.dialects.jsontext import Json
from proxy.dialects.names import MIN_NAME_LENGTH
from proxy.util.rules import FOLDER, Rules, split_rule

MAX_MATCHES = 200_000
MAX_NAMES = 5000
"""A request past either is refused."""

_PLACEHOLDER = b"\0%b\0"
"""JSON writes this byte only as an escape, so no literal text can equal a placeholder."""


class HiddenSpan(NamedTuple):
    """A part of one string that is masked or renamed."""

    start: int
    end: int
    rules: tuple[str, ...] = ()
    """The masks that cover it. The renames of a name are filled in only by `MaskedParams.spans`."""
    name: str = ""
    """Empty if it is masked."""


_Spans = dict[int, list[HiddenSpan]]
"""By the index of their text."""


class MaskedParams(NamedTuple):
    """What masks and renames made of some params."""

    text: bytes
    """The params as canonical JSON."""
    signed: bytes
    """The same, with placeholders."""
    masks: tuple[str, ...] = ()
    """Those that changed anything."""
    renames: tuple[str, ...] = ()
    masked: tuple[str, ...] = ()
    """The masked texts in order, so those of two requests with the same placeholders pair up."""
    names: tuple[str, ...] = ()
    """In order of first use, so they pair up too."""
    spans: Callable[[], list[tuple[Steps, list[HiddenSpan]]]] = list
    """Lists each string that has hidden parts. Serving a request never needs that."""
    excess: str = ""
    """Why the rules could not be applied, if they could not. Nothing is then masked or renamed."""


class _Search(NamedTuple):
    """The rules that apply at one place, by their pattern."""

    finder: Finder
    masks: Mapping[str, list[str]]
    renames: Mapping[str, list[str]]


class _PlacedRules:
    """Sorts a request's strings by the rules that apply to them, so that each string is searched once."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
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

        masks, renames = by_pattern(self._rules.mask), by_pattern(self._rules.rename)
        return _Search(finder(tuple(masks | renames)), masks, renames) if masks or renames else None


_placed = lru_cache(maxsize=16)(_PlacedRules)


def mask_params(params: Json, rules: Rules, folders: Sequence[str]) -> MaskedParams:
    """Apply the masks and renames. Raises ValueError where `canonical` does."""
    if not (rules.mask or rules.rename):
        text = canonical(params)
        return MaskedParams(text, text)
    strings = Strings(params)
    try:
        masked, names = _search(strings, rules, folders)
        if names.rules and _any_in_a_key(names, strings):
            strings = Strings(params, with_keys=True)
            masked, names = _search(strings, rules, folders)
        if len(occurrences := names.occurrences()) > MAX_MATCHES:
            raise too_many_matches(MAX_MATCHES)
    except ExcessError as error:
        return MaskedParams(strings.json, strings.json, excess=str(error))
    if not (masked or occurrences):
        return MaskedParams(strings.json, strings.json)
    return _with_placeholders(strings, _with_names(masked, occurrences), names)


def _any_in_a_key(names: Names, strings: Strings) -> bool:
    keys = "\0".join(set(chain.from_iterable(strings.key_sets)))
    return any(len(name) >= MIN_NAME_LENGTH and name in keys for name in names.rules)


def _search(strings: Strings, rules: Rules, folders: Sequence[str]) -> tuple[_Spans, Names]:
    """Run the masks over the strings as they are, and the renames over them with JSON's escapes read."""
    texts, count = strings.texts, 0
    plain = [unescape_json(text) if "\\" in text else text for text in texts] if rules.rename else texts
    masked: _Spans = defaultdict(list)
    names = Names(texts, plain)
    for search, indices in _placed(rules).searches(strings):
        escaped = [index for index in indices if plain[index] is not texts[index]] if search.renames else []
        searched = [*map(texts.__getitem__, indices), *map(plain.__getitem__, escaped)]
        for n, matches in search.finder.find(searched, MAX_MATCHES).items():
            index = indices[n] if n < len(indices) else escaped[n - len(indices)]
            masks = search.masks if searched[n] is texts[index] else {}
            renames = search.renames if searched[n] is plain[index] else {}
            count += len(matches)
            for match in matches:
                for rule in masks.get(match.pattern, ()):
                    masked[index].append(HiddenSpan(match.start, match.end, (rule,)))
                for rule in renames.get(match.pattern, ()):
                    names.add(index, match, rule)
        if count > MAX_MATCHES:
            raise too_many_matches(MAX_MATCHES)
    if len(names.rules) > MAX_NAMES:
        raise ExcessError(f"they find more than {MAX_NAMES:,} names")
    for folder in folders if FOLDER in rules.rename else ():
        names.add_folder(folder)
    return masked, names


def _with_names(masked: _Spans, occurrences: list[Occurrence]) -> _Spans:
    spans = defaultdict(list, masked)
    for index, start, end, name in occurrences:
        spans[index].append(HiddenSpan(start, end, (), name))
    return {index: own if len(own) == 1 else _resolve_overlaps(own) for index, own in sorted(spans.items())}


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


def _placeholder(name: int | None, masks: Iterable[int]) -> bytes:
    """Write the placeholder for the name with this number, or else for the masks with these."""
    return _PLACEHOLDER % (b"m" + b",".join(b"%d" % n for n in masks) if name is None else b"n%d" % name)


def _with_placeholders(strings: Strings, spans: _Spans, names: Names) -> MaskedParams:
    kinds = dict.fromkeys([span[2:] for own in spans.values() for span in own])
    masks = tuple(sorted({mask for masked_by, _ in kinds for mask in masked_by}))
    numbers = {name: n for n, name in enumerate(name for _, name in kinds if name)}
    ordered = (*numbers, *names.nested(numbers))
    placeholders = {name or by: _placeholder(numbers.get(name), map(masks.index, by)) for by, name in kinds}
    masked = []

    def signed_text(index: int) -> tuple[int, bytearray]:
        text, out, done = strings.texts[index], bytearray(), 0
        for start, end, masked_by, name in spans[index]:
            out += quote(text[done:start])
            out += placeholders[name or masked_by]
            done = end
            if not name:
                masked.append(text[start:end])
        out += quote(text[done:])
        return index, out

    def list_spans() -> list[tuple[Steps, list[HiddenSpan]]]:
        renames = {name: tuple(sorted(rules)) for name, rules in names.rules.items()}
        return [
            (strings.steps(index), [span._replace(rules=span.rules or renames[span.name]) for span in own])
            for index, own in spans.items()
            if index not in strings.key_indices
        ]

    # An answer may hold a name that occurs nowhere by itself, so both requests must have as many.
    count = _PLACEHOLDER % (b"%d" % len(ordered)) if len(ordered) > len(numbers) else b""
    signed = strings.replaced(map(signed_text, spans)) + count
    renames = tuple(sorted({rule for name in ordered for rule in names.rules[name]}))
    return MaskedParams(strings.json, signed, masks, renames, tuple(masked), ordered, list_spans)
