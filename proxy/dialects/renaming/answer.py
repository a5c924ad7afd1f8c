"""Puts a request's own names into a stored answer.

Text and tool arguments are rewritten, and reasoning is left alone. All else is only searched: a wrong path
in a replayed tool call makes an agent edit the wrong folder, so any doubt raises ValueError.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

from proxy.dialects.jsontext import as_text, with_halves_joined
from proxy.dialects.names import REASONING_FIELDS, Unescaped, is_reasoning
from proxy.dialects.renaming.documents import Document, Edit, Location, documents
from proxy.dialects.renaming.passages import Place, Places
from proxy.dialects.renaming.substitution import Substitution, escaped
from proxy.dialects.tally import TOKEN_LIMIT_REASONS

_HALVES = re.compile("[\ud800-\udbff][\udc00-\udfff]")
_BOUND_TO_THE_WORDS = frozenset({"logprobs", "audio", "signature"})
_OFFSETS_IN_THE_ANSWER = frozenset({"annotations", "annotation", "start_index", "end_index"})
_OFFSETS_IN_THE_REQUEST = frozenset({"start_char_index", "end_char_index"})
_REASON_FIELDS = ("finish_reason", "stop_reason", "reason")


class _Piece(NamedTuple):
    """A string that is a passage, or a part of one."""

    document: Document
    location: Location
    text: str


def renamed(body: bytes, mapping: Mapping[str, str], places: Places, *, streamed: bool) -> bytes:
    """`body` itself, if nothing in it has to change."""
    parts, names = documents(body, streamed=streamed), Substitution(mapping)
    passages: defaultdict[tuple[Hashable, bool], list[_Piece]] = defaultdict(list)
    changed = False
    for place in list(places([part.value for part in parts])):
        document, value = parts[place.document], _take(parts, place)
        if isinstance(value, str):
            passage = place if place.passage is None else place.passage
            passages[passage, place.arguments].append(_Piece(document, place.location, value))
        elif value and (edits := names.edits(document.source(place.location), is_json=True)):
            document.edit(place.location, edits)
            changed = True
    for (_, is_json), pieces in passages.items():
        changed |= _rename_passage(pieces, names, is_json)

    rest = _Rest()
    for part in parts:
        rest.add(part.value, "")
    names.check_none_left(rest.texts())
    if rest.cut:
        names.check_none_cut()
    _check_nothing_goes_wrong(rest.fields, names.changes, changed)
    return b"".join(map(bytes, parts)) if changed else body


def _take(parts: list[Document], place: Place) -> object:
    """Takes a string, an object or an array out of the parsed answer, so that the rest remains."""
    holder: object = parts[place.document].value
    *steps, key = place.location
    for step in steps:
        if isinstance(holder, dict):
            holder = holder.get(step)
        else:
            holder = holder[step] if isinstance(holder, list) and isinstance(step, int) else None
    if isinstance(holder, dict) and isinstance(holder.get(key), str | dict | list):
        return holder.pop(key)
    return None


def _rename_passage(pieces: list[_Piece], names: Substitution, is_json: bool) -> bool:
    """A new name goes whole into the piece where the stored one began."""
    text = "".join(piece.text for piece in pieces)
    # A stream may split a character into its two halves, which take one place more than it does.
    joints = [found.start() - n for n, found in enumerate(_HALVES.finditer(text))]
    edits = names.edits(with_halves_joined(text) if joints else text, is_json=is_json)
    starts = list(accumulate((len(piece.text) for piece in pieces), initial=0))
    by_piece: defaultdict[int, list[Edit]] = defaultdict(list)
    for edit in edits:
        start, end = (offset + bisect_left(joints, offset) for offset in (edit.start, edit.end))
        first = bisect_right(starts, start) - 1
        for n in range(first, bisect_left(starts, end)):
            within = max(start, starts[n]) - starts[n], min(end, starts[n + 1]) - starts[n]
            by_piece[n].append(Edit(*within, edit.text if n == first else ""))
    for n, own in by_piece.items():
        document, location, _ = pieces[n]
        read = Unescaped(document.source(location))
        document.edit(location, [escaped(edit, read, ascii_only=True) for edit in own])
    return bool(edits)


class _Rest:
    """What an answer holds besides its text, its tool arguments and its reasoning."""

    def __init__(self) -> None:
        self.fields: set[str] = set()
        """The keys that have a value."""
        self.cut = False
        self._strings: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, value: object, field: str) -> bool:
        """Says whether the value holds anything."""
        if isinstance(value, str):
            self._strings[field].append(value)
            self.cut |= field in _REASON_FIELDS and value.lower() in TOKEN_LIMIT_REASONS
            return bool(value)
        if isinstance(value, list):
            vector = bool(value) and isinstance(value[0], float)
            return vector or sum(self.add(item, field) for item in value) > 0
        if not isinstance(value, dict):
            return value is not None
        if is_reasoning(value):
            return False
        if as_text(value.get("type")).startswith("compaction") and value.get("encrypted_content"):
            raise ValueError("a summary that cannot be read would bring the stored names back")
        filled = [
            key
            for key, item in value.items()
            if item is not None and key not in REASONING_FIELDS and self.add(item, key)
        ]
        self.fields.update(filled)
        return bool(filled)

    def texts(self) -> Iterator[str]:
        for strings in self._strings.values():
            yield from set(strings)
            if len(strings) > 1:
                yield "".join(strings)  # They may be the pieces of a text that has no rule here.


def _check_nothing_goes_wrong(fields: Collection[str], changes: Mapping[str, str], changed: bool) -> None:
    if changed and not _BOUND_TO_THE_WORDS.isdisjoint(fields):
        raise ValueError("log probabilities, audio or a signature belong to the stored words")
    offsets = _OFFSETS_IN_THE_REQUEST | _OFFSETS_IN_THE_ANSWER if changed else _OFFSETS_IN_THE_REQUEST
    if not offsets.isdisjoint(fields) and any(
        _sizes(stored) != _sizes(new) for stored, new in changes.items()
    ):
        raise ValueError("offsets would point at other words")


def _sizes(name: str) -> list[int]:
    """Servers count offsets in bytes, in UTF-16 units or in characters."""
    return [len(name.encode(encoding, "surrogatepass")) for encoding in ("utf-8", "utf-16", "utf-32")]
