"""Params with a placeholder for each masked or renamed part.

This is the text that is signed, so how a placeholder is written is part of the stored format.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

from proxy.decision.rules.finder import ExcessError, finder, too_many
from proxy.decision.rules.naming import Names, Stand, as_read
from proxy.decision.rules.strings import Place, Strings
from proxy.decision.signature import canonical, quoted
from proxy.dialects.jsontext import Json
from proxy.dialects.names import MIN_NAME_LENGTH
from proxy.util.rules import FOLDER, Rules

MAX_MATCHES = 200_000
MAX_NAMES = 5000
"""A request past either is refused."""

_PLACEHOLDER = b"\0%b\0"
"""JSON writes this byte only as an escape, so no literal text can equal a placeholder."""


class Gap(NamedTuple):
    """A part of one string that is no part of the signature."""

    start: int
    end: int
    masks: tuple[str, ...] = ()
    name: str = ""
    """Empty if it is masked."""


_Gaps = dict[int, list[Gap]]
"""By the index of their text."""


class Shape(NamedTuple):
    """What masks and renames made of some params."""

    text: bytes
    """The params as canonical JSON."""
    signed: bytes
    """The same, with placeholders."""
    masks: tuple[str, ...] = ()
    """Those that changed anything."""
    renames: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    """In order of first use, so those of two requests with one signature pair up."""
    found_by: Mapping[str, set[str]] = {}
    """The renames that found each name."""
    list_gaps: Callable[[], list[tuple[Place, list[Gap]]]] = list
    """Serving a request does not need them, so they are placed only when asked for."""
    excess: str = ""
    """Why the rules could not be applied, if they could not. Nothing is then masked or renamed."""

    @property
    def gaps(self) -> list[tuple[Place, list[Gap]]]:
        """Each string value that has any gaps, with them."""
        return self.list_gaps()


def shape_of(params: Json, rules: Rules, folders: Sequence[str]) -> Shape:
    """Raises ValueError where `canonical` does."""
    if not (rules.mask or rules.rename):
        return _unshaped(canonical(params))
    strings = Strings(params)
    try:
        masked, names = _search(strings, rules, folders)
        if names.patterns and _any_in_a_key(names, strings):
            strings = Strings(params, with_keys=True)
            masked, names = _search(strings, rules, folders)
        if len(stands := names.stands()) > MAX_MATCHES:
            raise too_many(MAX_MATCHES)
    except ExcessError as error:
        return Shape(strings.json, strings.json, excess=str(error))
    return (
        _shaped(strings, _with_names(masked, stands), names) if masked or stands else _unshaped(strings.json)
    )


def _unshaped(text: bytes) -> Shape:
    return Shape(text, text)


def _any_in_a_key(names: Names, strings: Strings) -> bool:
    keys = "\0".join(set(chain.from_iterable(strings.key_sets)))
    return any(len(name) >= MIN_NAME_LENGTH and name in keys for name in names.patterns)


def _search(strings: Strings, rules: Rules, folders: Sequence[str]) -> tuple[_Gaps, Names]:
    """Masks go over the strings as they are, and renames over them as they are read."""
    texts = strings.texts
    read = [as_read(text) if "\\" in text else text for text in texts] if rules.rename else texts
    escaped = [index for index, text in enumerate(texts) if read[index] is not text]
    patterns = tuple(pattern for pattern in dict.fromkeys(rules.mask + rules.rename) if pattern != FOLDER)
    found = finder(patterns).find([*texts, *(read[n] for n in escaped)], MAX_MATCHES) if patterns else {}
    masks, renames = set(rules.mask), set(rules.rename)
    masked: _Gaps = defaultdict(list)
    names = Names(texts, read)
    for at, matches in found.items():
        index = at if at < len(texts) else escaped[at - len(texts)]
        if index in strings.key_indices:
            continue
        for match in matches:
            if match.pattern in masks and at == index:
                masked[index].append(Gap(match.start, match.end, (match.pattern,)))
            if match.pattern in renames and (at != index or read[index] is texts[index]):
                names.add(index, match)
    if len(names.patterns) > MAX_NAMES:
        raise ExcessError(f"they find more than {MAX_NAMES:,} names")
    for folder in folders if FOLDER in renames else ():
        names.add_folder(folder)
    return masked, names


def _with_names(masked: _Gaps, stands: list[Stand]) -> _Gaps:
    gaps = defaultdict(list, masked)
    for index, start, end, name in stands:
        gaps[index].append(Gap(start, end, (), name))
    return {index: own if len(own) == 1 else _apart(own) for index, own in sorted(gaps.items())}


def _outermost(gaps: list[Gap]) -> Iterator[Gap]:
    """What lies within another gap changes nothing. Of a name and a mask with one span, the name counts."""
    last = Gap(0, 0)
    for gap in sorted(gaps, key=lambda gap: (gap.start, -gap.end, gap.masks)):
        if gap.end > last.end or (gap[:2] == last[:2] and last.masks):
            last = gap
            yield gap


def _apart(gaps: list[Gap]) -> list[Gap]:
    """Masks that overlap become one, and give way to a name."""
    gaps.sort()
    if all(one.end <= following.start for one, following in pairwise(gaps)):
        return gaps
    kept: list[Gap] = []
    for gap in _outermost(gaps):
        if kept and gap.start < (last := kept[-1]).end:
            if last.name:
                gap = gap._replace(start=last.end)
            elif gap.name:
                kept[-1] = last._replace(end=max(last.start, gap.start))
            else:
                gap = Gap(kept.pop().start, gap.end, tuple(sorted({*last.masks, *gap.masks})))
        kept.append(gap)
    return kept


def _placeholder(name: int | None, masks: Iterable[int]) -> bytes:
    """For the name with this number, or else for text under the masks with these."""
    return _PLACEHOLDER % (b"m" + b",".join(b"%d" % n for n in masks) if name is None else b"n%d" % name)


def _shaped(strings: Strings, gaps: _Gaps, names: Names) -> Shape:
    kinds = dict.fromkeys([gap[2:] for own in gaps.values() for gap in own])
    masks = tuple(sorted({mask for masked_by, _ in kinds for mask in masked_by}))
    standing = {name: n for n, name in enumerate(name for _, name in kinds if name)}
    ordered = (*standing, *names.beside(standing))
    placeholders = {name or by: _placeholder(standing.get(name), map(masks.index, by)) for by, name in kinds}

    def signed(index: int) -> tuple[int, bytearray]:
        text, out, done = strings.texts[index], bytearray(), 0
        for start, end, masked_by, name in gaps[index]:
            out += quoted(text[done:start])
            out += placeholders[name or masked_by]
            done = end
        out += quoted(text[done:])
        return index, out

    # An answer may hold a name that stands nowhere by itself, so both requests must have as many.
    count = _PLACEHOLDER % (b"%d" % len(ordered)) if len(ordered) > len(standing) else b""
    return Shape(
        strings.json,
        strings.replaced(map(signed, gaps)) + count,
        masks,
        tuple(sorted({pattern for name in ordered for pattern in names.patterns[name]})),
        ordered,
        names.patterns,
        lambda: [(strings.place(n), own) for n, own in gaps.items() if n not in strings.key_indices],
    )
