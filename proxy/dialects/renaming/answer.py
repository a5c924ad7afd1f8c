"""Checks a stored answer against the hidden values that have changed, and puts the new names into it.

Text and tool arguments are rewritten, and reasoning is left alone. All else is only searched. A wrong path
in a replayed tool call makes an agent edit the wrong folder, so any doubt raises UnsafeAnswerError.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

from msgspec import Struct

from proxy.dialects.jsontext import as_text, join_surrogates
from proxy.dialects.names import REASONING_FIELDS, UnescapedText, is_reasoning
from proxy.dialects.parser import TOKEN_LIMIT_REASONS
from proxy.dialects.renaming.documents import Document, Edit, UnsafeAnswerError, split_documents
from proxy.dialects.renaming.passages import Place, Places
from proxy.dialects.renaming.quotes import AnswerText, has_word, normalise_text
from proxy.dialects.renaming.substitution import (
    SEPARATOR,
    CheckedSubstitution,
    Substitution,
    could_be_chance,
    escape_edit,
)

_HALVES = re.compile("[\ud800-\udbff][\udc00-\udfff]")
_UNREADABLE_FIELDS = ("audio", "images", "inlineData")
_UNREADABLE_TYPES = ("compaction", "image_generation_call")
_BOUND_TO_THE_WORDS = frozenset({"logprobs", "logprobsResult", "signature"})
_OFFSETS_IN_THE_ANSWER = frozenset(
    {"annotations", "annotation", "start_index", "end_index", "startIndex", "endIndex"}
)
_OFFSETS_IN_THE_REQUEST = frozenset({"start_char_index", "end_char_index"})
_REASON_FIELDS = ("finish_reason", "finishReason", "stop_reason", "reason")


class Changes(Struct, frozen=True):
    """How a request differs from the stored one that it equals under the rules."""

    names: Mapping[str, str]
    """From every stored name, changed or not, to this request's."""
    masked: Collection[tuple[str, str]] = ()
    """Each masked text that has changed, with what it is now."""
    ignored: Collection[str] = ()
    """The strings of the stored request's ignored fields that this request lacks."""
    request: bytes = b""
    """The text that the two requests share."""
    limit: bool = False
    """Whether their token limits may differ."""


class _Piece(NamedTuple):
    """A string that is a whole text, or a part of a streamed one."""

    document: Document
    place: Place
    text: str


def rewrite_answer(body: bytes, changes: Changes, places: Places, *, streamed: bool) -> bytes:
    """Return the answer with the new names: `body` itself, if nothing in it has to change."""
    parts = split_documents(body, streamed=streamed)
    names, found = CheckedSubstitution(changes.names), list(places([part.value for part in parts]))
    echoes = Substitution(_pick_echo_replacements(changes) if any(place.echo for place in found) else {})
    passages: defaultdict[tuple[Hashable, bool], list[_Piece]] = defaultdict(list)
    for place in found:
        document, value = parts[place.document], _pop_value(parts, place)
        if isinstance(value, str):
            passage = place if place.passage is None else place.passage
            passages[passage, place.arguments].append(_Piece(document, place, value))
        elif value:
            source = document.source(place.location)
            document.edit(place.location, (echoes if place.echo else names).edits(source, is_json=True))
    for (_, is_json), pieces in passages.items():
        _rename_passage(pieces, echoes if pieces[0].place.echo else names, is_json)

    others = _OtherFields()
    for part in parts:
        others.add(part.value, "")
    said, fixed = names.remaining_text(), normalise_text(SEPARATOR.join(others.texts()))
    names.check_none_left(said, fixed)
    changed_values = [*names.changes.items(), *changes.masked]
    _check_quotes(said, fixed, changed_values, changes)
    if others.cut:
        if changes.limit:
            raise UnsafeAnswerError("a token limit that the rules ignore cut the answer short")
        names.check_none_cut(changed_values)
    if changed_values and (others.unreadable or not others.fields.isdisjoint(_UNREADABLE_FIELDS)):
        raise UnsafeAnswerError("the answer's picture, sound or encrypted summary may hold what has changed")
    changed = any(part.edits for part in parts)
    _check_positions(others.fields, changed_values, changed)
    return b"".join(map(bytes, parts)) if changed else body


def _pick_echo_replacements(changes: Changes) -> dict[str, str]:
    """Pick what to replace where an answer repeats the request: names, and masked texts that stand out."""
    masked = {old: new for old, new in changes.masked if old.encode(errors="replace") not in changes.request}
    return {**masked, **changes.names}


def _check_quotes(said: str, fixed: str, values: list[tuple[str, str]], changes: Changes) -> None:
    """Refuse an answer whose words or other fields repeat a changed value, or follow from a changed time."""
    answer, pairs = AnswerText(said), [(normalise_text(old), normalise_text(new)) for old, new in values]
    for (value, _), (old, new) in zip(values, pairs, strict=True):
        if part := answer.find_quote(old, new) or (not could_be_chance(old) and has_word(fixed, old) and old):
            what = repr(value) if part == old.strip() else f"{part!r}, a part of {value!r}"
            raise UnsafeAnswerError(f"the answer repeats {what}, which has changed")
        if rounded := answer.find_rounding(old, new):
            raise UnsafeAnswerError(f"the answer rounds {value!r}, which has changed, to {rounded!r}")
    if time := pairs and answer.find_derived_time(pairs, changes.request):
        raise UnsafeAnswerError(f"the answer holds {time!r}, which may follow from a time that has changed")
    for value in changes.ignored:
        if has_word(said, normalise_text(value)):
            raise UnsafeAnswerError(f"the answer repeats {value!r}, from an ignored field that has changed")


def _pop_value(parts: list[Document], place: Place) -> object:
    """Remove a string, an object or an array from the parsed answer, so that only other fields remain."""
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


def _rename_passage(pieces: list[_Piece], names: Substitution, is_json: bool) -> None:
    """Rename one text that came in pieces. A new name goes whole into the piece where the old one began."""
    text = "".join(piece.text for piece in pieces)
    # A stream may split a character into its two halves, which take one place more than it does.
    halves = () if text.isascii() else _HALVES.finditer(text)
    joints = [found.start() - n for n, found in enumerate(halves)]
    edits = names.edits(join_surrogates(text) if joints else text, is_json=is_json)
    starts = list(accumulate((len(piece.text) for piece in pieces), initial=0))
    by_piece: defaultdict[int, list[Edit]] = defaultdict(list)
    for edit in edits:
        start, end = (offset + bisect_left(joints, offset) for offset in (edit.start, edit.end))
        first = bisect_right(starts, start) - 1
        for n in range(first, bisect_left(starts, end)):
            within = max(start, starts[n]) - starts[n], min(end, starts[n + 1]) - starts[n]
            by_piece[n].append(Edit(*within, edit.text if n == first else ""))
    for n, own in by_piece.items():
        document, place, _ = pieces[n]
        read = UnescapedText(document.source(place.location))
        document.edit(place.location, [escape_edit(edit, read, ascii_only=True) for edit in own])


class _OtherFields:
    """Gathers what an answer holds besides its text, its tool arguments and its reasoning."""

    def __init__(self) -> None:
        self.fields: set[str] = set()
        """The keys that have a value."""
        self.cut = self.unreadable = False
        self._strings: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, value: object, field: str) -> bool:
        """Take in a value, and tell whether it holds anything."""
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
        if value.get("encrypted_content") or value.get("result"):
            self.unreadable |= as_text(value.get("type")).startswith(_UNREADABLE_TYPES)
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
            if len(set(strings)) > 1:
                yield "".join(strings)  # They may be the pieces of a text that `passages` does not know.


def _check_positions(fields: Collection[str], values: list[tuple[str, str]], changed: bool) -> None:
    """Refuse an answer whose other fields describe the exact words of the old request or answer."""
    if changed and not _BOUND_TO_THE_WORDS.isdisjoint(fields):
        raise UnsafeAnswerError("the answer's log probabilities or signature belong to its old words")
    offsets = _OFFSETS_IN_THE_REQUEST | _OFFSETS_IN_THE_ANSWER if changed else _OFFSETS_IN_THE_REQUEST
    if not offsets.isdisjoint(fields) and any(_sizes(old) != _sizes(new) for old, new in values):
        raise UnsafeAnswerError("the answer's citations would point at other words")


def _sizes(name: str) -> list[int]:
    """Measure a name in each unit that servers count offsets in: bytes, UTF-16 units and characters."""
    return [len(name.encode(encoding, "surrogatepass")) for encoding in ("utf-8", "utf-16", "utf-32")]
