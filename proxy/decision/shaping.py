"""Placeholders for the masked and renamed parts of params. They are signed, and so a stored format."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

from proxy.decision.naming import Names, Stand, as_read
from proxy.decision.patterns import Found, finder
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


class Shape(NamedTuple):
    """What masks and renames made of some params."""

    text: bytes
    signed: bytes
    masks: tuple[str, ...] = ()
    """Those that changed anything."""
    renames: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    """By where each first stands, so that in two requests with one signature they correspond."""
    gaps: Sequence[tuple[Place, list[Gap]]] = ()
    """Those of string values."""
    found_by: Mapping[str, set[str]] = {}
    """The renames that found each name."""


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
        return _unshaped(b"".join(strings.pieces()))
    return _shaped(strings, _gaps_by_text(masked, stands), names)


def _unshaped(text: bytes) -> Shape:
    return Shape(text, text)


def _search(strings: Strings, rules: Rules, folders: Sequence[str]) -> tuple[list[Found], Names]:
    """Masks go over the strings as they are, and renames over them as they are read."""
    texts = strings.texts
    escaped = [n for n, text in enumerate(texts) if "\\" in text] if rules.rename else []
    read = texts.copy()
    for index in escaped:
        read[index] = as_read(texts[index])
    escaped = [index for index in escaped if read[index] is not texts[index]]
    patterns = tuple(pattern for pattern in dict.fromkeys(rules.mask + rules.rename) if pattern != FOLDER)
    matches = finder(patterns).find([*texts, *(read[index] for index in escaped)]) if patterns else iter(())
    masked, names = [], Names(texts, read)
    for found in islice(matches, MAX_MATCHES):
        if found.text >= len(texts):
            if found.pattern in rules.rename:
                names.add(found._replace(text=escaped[found.text - len(texts)]))
        elif found.text not in strings.key_indices:
            if found.pattern in rules.mask:
                masked.append(found)
            if found.pattern in rules.rename and read[found.text] is texts[found.text]:
                names.add(found)
    if next(matches, None) or len(names.patterns) > MAX_NAMES:
        return [], Names(texts, read)
    for folder in folders if FOLDER in rules.rename else ():
        names.add_folder(folder)
    return masked, names


def _gaps_by_text(masked: list[Found], stands: list[Stand]) -> dict[int, list[Gap]]:
    gaps: dict[int, list[Gap]] = defaultdict(list)
    for found in masked:
        gaps[found.text].append(Gap(found.start, found.end, (found.pattern,)))
    for stand in stands:
        gaps[stand.text].append(Gap(stand.start, stand.end, (), stand.name))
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


def _shaped(strings: Strings, gaps: dict[int, list[Gap]], names: Names) -> Shape:
    every = list(chain.from_iterable(gaps.values()))
    masks = tuple(sorted({mask for gap in every for mask in gap.masks}))
    standing = dict.fromkeys(gap.name for gap in every if gap.name)
    ordered = (*standing, *names.beside(standing))
    name_marks = {name: _PLACEHOLDER % (b"n%d" % n) for n, name in enumerate(standing)}
    mask_marks = {
        some: _PLACEHOLDER % (b"m" + b",".join(b"%d" % masks.index(mask) for mask in some))
        for some in {gap.masks for gap in every}
    }
    pieces = strings.pieces()
    text = b"".join(pieces)
    for index, own in gaps.items():
        source, done = strings.texts[index], 0
        parts: list[bytes] = []
        for gap in own:
            parts += (
                quoted(source[done : gap.start]),
                name_marks[gap.name] if gap.name else mask_marks[gap.masks],
            )
            done = gap.end
        pieces[2 * index + 1] = b"".join((*parts, quoted(source[done:])))
    if len(ordered) > len(standing):
        pieces.append(_PLACEHOLDER % (b"%d" % len(ordered)))
    return Shape(
        text,
        b"".join(pieces),
        masks,
        tuple(sorted({pattern for name in ordered for pattern in names.patterns[name]})),
        ordered,
        [(strings.place(index), own) for index, own in gaps.items() if index not in strings.key_indices],
        names.patterns,
    )
