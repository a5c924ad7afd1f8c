"""Splits params into blocks, writes each as canonical JSON, and lists the strings that rules may reach."""

import marshal
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct

from proxy.decision.rules import places
from proxy.decision.rules.places import ASSISTANT, FOLLOW_UP, USER
from proxy.decision.signature import TooDeepError, canonical, members_of, quote
from proxy.dialects.jsontext import Json
from proxy.dialects.names import DATA_FIELDS, REASONING_FIELDS, is_reasoning
from proxy.limits import KIB, MAX_JSON_DEPTH

Steps = tuple[str | int, ...]
"""The keys and indices that lead to a value."""

_Trail = tuple[Any, ...]
"""Steps as a linked list: the trail to a value's container, then its key there."""
_TURN_DEPTH = 2
"""The depth of a conversation's messages and items."""
_BY_USER = (USER, FOLLOW_UP)
_KEY = "key"
_TOOL_INPUT = "tool-input"
"""The assistant's text, in which a key such as `reasoning` is ordinary data."""

_BLOCK_BYTES = 16 * KIB
"""A run of items ends once it is this large. Each block costs time, and so does searching the last again."""
_MOST_FIELDS = 64
"""Params with more are one block, since a block for each would cost more than it saves."""
_PLAIN_MARSHAL = 2
"""The last version that writes equal values alike. Unlike JSON writers, it keeps NaN apart from null."""


class Position(Struct, frozen=True):
    """Where in the params a block is."""

    field: str | None = None
    """None if the block is all of the params."""
    first: int | None = None
    """The index of its first item, if it is a run of the field's items."""
    is_last: bool = True
    """Whether the field ends with it."""


_WHOLE = Position()

Block = tuple[Position, Any, bytes]
"""A part of the params: its position, its value, and bytes that only an equal value has."""


def one_block(params: Json) -> list[Block]:
    return [(_WHOLE, params, marshal.dumps(params, _PLAIN_MARSHAL))]


def split_params(params: Json) -> Iterator[Block]:
    """Split params into fields, and lists into runs of items, which stay the same as a conversation grows."""
    if not 0 < len(params) <= _MOST_FIELDS:
        yield from one_block(params)
        return
    for field, _ in members_of(tuple(params)):
        if not (type(value := params[field]) is list and value):
            yield Position(field), value, marshal.dumps(value, _PLAIN_MARSHAL)
            continue
        first, dumped, size, length = 0, [], 0, len(value)
        for end, item in enumerate(value, 1):
            dumped.append(dump := marshal.dumps(item, _PLAIN_MARSHAL))
            size += len(dump)
            if size >= _BLOCK_BYTES or end == length:
                yield Position(field, first, end == length), value[first:end], b"".join(dumped)
                first, dumped, size = end, [], 0


def join_fields(params: Json, written: Mapping[str | None, Sequence[bytes | bytearray]]) -> bytes:
    """Write params as canonical JSON. `written` has the pieces of some fields, or under None of the whole."""
    if None in written:
        return b"".join(written[None])
    pieces: list[bytes | bytearray] = []
    for field, opening in members_of(tuple(params)):
        pieces += (opening, *(written.get(field) or [canonical(params[field], MAX_JSON_DEPTH - 1)]))
    return b"".join([*pieces, b"}"])


class Strings:
    """Every string but reasoning, in canonical order. One walk gathers them and writes the JSON."""

    def __init__(
        self, value: Any, at: Position = _WHOLE, *, answered: bool = False, with_keys: bool = False
    ) -> None:
        """Walk the params, or a block of them. Raises ValueError where `canonical` does."""
        self.texts: list[str] = []
        self.spots: list[tuple[_Trail, int, int]] = []
        """For each text: its trail, and where in the JSON it starts and ends."""
        self.keys: set[str] = set()
        self.answered = answered
        """Whether the model has had a turn so far."""
        self.json = bytearray()
        self.field = at.field
        self._by_kind: dict[str, list[int]] = defaultdict(list)
        self._with_keys = with_keys
        if at.field is None:
            self._write_object(value, (), 0, "")
        elif at.first is None:
            self._write_value(value, ((), at.field), 1, places.FIELD_KINDS.get(at.field, ""))
        else:
            self._write_items(value, ((), at.field), 1, places.FIELD_KINDS.get(at.field, ""), at.first)
            self.json += b"]" if at.is_last else b""
        self.key_indices = set(self._by_kind.pop(_KEY, ()))
        """Which of the texts are keys."""

    def steps(self, index: int) -> Steps:
        steps, trail = [], self.spots[index][0]
        while trail:
            trail, step = trail
            steps.append(step)
        return tuple(reversed(steps))

    def indices_by_kind(self) -> dict[str, list[int]]:
        """Return the indices of the values of each kind, as `places.kind_of` names them."""
        groups = self._by_kind
        groups[ASSISTANT] += groups.pop(_TOOL_INPUT, ())
        for kind in _BY_USER:
            for index in groups.pop(kind, ()):
                groups[places.user_text_kind(self.texts[index], kind)].append(index)
        return groups

    def _write_value(self, value: Any, trail: _Trail, depth: int, kind: str) -> None:
        value_type, out = type(value), self.json
        if value_type is str:
            self._by_kind[kind].append(len(self.texts))
            self.texts.append(value)
            start = len(out)
            out += quote(value)
            self.spots.append((trail, start, len(out)))
        elif value_type is not dict and value_type is not list:
            out += canonical(value)
        elif depth >= MAX_JSON_DEPTH:
            raise TooDeepError
        elif value_type is dict:
            self._write_object(value, trail, depth, kind)
        else:
            self._write_items(value, trail, depth, kind)
            out += b"]" if value else b"[]"

    def _write_items(self, items: list[Any], trail: _Trail, depth: int, kind: str, first: int = 0) -> None:
        for n, item in enumerate(items, first):
            self.json += b"," if n else b"["
            self._write_value(item, (trail, n), depth + 1, kind)

    def _write_object(self, value: Json, trail: _Trail, depth: int, kind: str) -> None:
        out, is_turn = self.json, depth == _TURN_DEPTH
        if is_turn and kind is USER and type(trail[1]) is int:
            kind = places.turn_kind(value, self.answered)
            self.answered |= kind is ASSISTANT
        elif kind in _BY_USER and places.is_tool_result(value):
            kind = places.TOOL_RESULT
        by_model = kind is ASSISTANT
        if (by_model or is_turn) and ("type" in value or "thought" in value) and is_reasoning(value):
            out += canonical(value, MAX_JSON_DEPTH - depth)
            return
        self.keys.update(value)
        for key, opening in members_of(tuple(value)):
            if not depth:
                kind, self.answered = places.FIELD_KINDS.get(key, ""), False
            if self._with_keys:
                out += opening[:1]
                self._write_value(key, (trail, key), depth, _KEY)
                opening = b":"
            out += opening
            if by_model and key in REASONING_FIELDS:
                out += canonical(value[key], MAX_JSON_DEPTH - depth - 1)
            else:
                own_kind = _TOOL_INPUT if by_model and key in DATA_FIELDS else kind
                self._write_value(value[key], (trail, key), depth + 1, own_kind)
        out += b"}" if value else b"{}"
