"""Placeholders for the masked and renamed parts of params. They are signed, and so a stored format."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from proxy.decision.naming import Names, Stand, as_read
from proxy.decision.patterns import finder
from proxy.decision.signature import canonical, quoted
from proxy.decision.strings import Place, Strings
from proxy.dialects.jsontext import Json
from proxy.dialects.names import MIN_NAME_LENGTH
from proxy.util.rules import FOLDER, Rules

MAX_MATCHES = 200_000
MAX_NAMES = 5000
"""A request past either is matched by its real text, like one without masks and renames."""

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
    signed: bytes
    masks: tuple[str, ...] = ()
    """Those that changed anything."""
    renames: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    """By where each first stands, so that in two requests with one signature they correspond."""
    found_by: Mapping[str, set[str]] = {}
    """The renames that found each name."""
    list_gaps: Callable[[], list[tuple[Place, list[Gap]]]] = list
    """Serving a request does not need them, so they are placed only when asked for."""

    @property
    def gaps(self) -> list[tuple[Place, list[Gap]]]:
        """Those of string values."""
        return self.list_gaps()


def shape_of(params: Json, rules: Rules, folders: Sequence[str]) -> Shape:
    """Raises ValueError where `canonical` does."""
    if not (rules.mask or rules.rename):
        return _unshaped(canonical(params))
    strings = Strings(params)
    masked, names = _search(strings, rules, folders)
    if names.patterns:
        keys = "\0".join(set(chain.from_iterable(strings.shapes)))
        if any(len(name) >= MIN_NAME_LENGTH and name in keys for name in names.patterns):
            strings = Strings(params, with_keys=True)
            masked, names = _search(strings, rules, folders)
    stands = names.stands() if names.patterns else []
    if not (masked or stands) or len(stands) > MAX_MATCHES:
        return _unshaped(strings.json)
    return _shaped(strings, _with_names(masked, stands), names)


def _unshaped(text: bytes) -> Shape:
    return Shape(text, text)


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
    for at, matches in sorted((found or {}).items()):
        index = at if at < len(texts) else escaped[at - len(texts)]
        if index in strings.key_indices:
            continue
        for match in matches:
            if match.pattern in masks and at == index:
                masked[index].append(Gap(match.start, match.end, (match.pattern,)))
            if match.pattern in renames and (at != index or read[index] is texts[index]):
                names.add(index, match)
    if found is None or len(names.patterns) > MAX_NAMES:
        return {}, Names(texts, read)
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


def _shaped(strings: Strings, gaps: _Gaps, names: Names) -> Shape:
    every = list(chain.from_iterable(gaps.values()))
    masks = tuple(sorted({mask for gap in every for mask in gap.masks}))
    standing = dict.fromkeys(gap.name for gap in every if gap.name)
    ordered = (*standing, *names.beside(standing))
    name_marks = {name: _PLACEHOLDER % (b"n%d" % n) for n, name in enumerate(standing)}
    mask_marks = {
        some: _PLACEHOLDER % (b"m" + b",".join(b"%d" % masks.index(mask) for mask in some))
        for some in {gap.masks for gap in every}
    }

    def signed(text: str, own: list[Gap]) -> bytes:
        out, done = bytearray(), 0
        for start, end, masked_by, name in own:
            out += quoted(text[done:start])
            out += name_marks[name] if name else mask_marks[masked_by]
            done = end
        return bytes(out + quoted(text[done:]))

    count = _PLACEHOLDER % (b"%d" % len(ordered)) if len(ordered) > len(standing) else b""
    return Shape(
        strings.json,
        strings.replaced((index, signed(strings.texts[index], own)) for index, own in gaps.items()) + count,
        masks,
        tuple(sorted({pattern for name in ordered for pattern in names.patterns[name]})),
        ordered,
        names.patterns,
        lambda: [(strings.place(n), own) for n, own in gaps.items() if n not in strings.key_indices],
    )
