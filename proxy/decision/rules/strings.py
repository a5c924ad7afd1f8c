"""Writes params as canonical JSON, and lists the strings in it that a mask or a rename may reach."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from proxy.decision.rules import places
from proxy.decision.rules.places import ASSISTANT, FOLLOW_UP, USER
from proxy.decision.signature import TooDeepError, canonical, members_of, quote
from proxy.dialects.jsontext import Json
from proxy.dialects.names import DATA_FIELDS, REASONING_FIELDS, is_reasoning
from proxy.limits import MAX_JSON_DEPTH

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


class Strings:
    """Every string but reasoning, in canonical order. One walk gathers them and writes the JSON."""

    def __init__(self, params: Json, *, with_keys: bool = False) -> None:
        """Walk the params. Raises ValueError where `canonical` does."""
        self.texts: list[str] = []
        self.key_sets: dict[tuple[str, ...], list[tuple[str, bytes]]] = {}
        """The keys of each object, with what `members_of` makes of them."""
        self.key_indices: set[int] = set()
        """Which of the texts are keys."""
        self._by_kind: dict[str, list[int]] = defaultdict(list)
        self._with_keys = with_keys
        self._answered = False
        self._spots: list[tuple[_Trail, int, int]] = []
        """For each text: its trail, and where in the JSON it starts and ends."""
        self._out = bytearray()
        self._write_object(params, (), 0, "")
        self.json = bytes(self._out)

    def steps(self, index: int) -> Steps:
        steps, trail = [], self._spots[index][0]
        while trail:
            trail, step = trail
            steps.append(step)
        return tuple(reversed(steps))

    def indices_by_kind(self) -> dict[str, list[int]]:
        """Return the indices of the values of each kind, as `places.kind_of` names them."""
        groups = self._by_kind
        groups.pop(_KEY, None)
        groups[ASSISTANT] += groups.pop(_TOOL_INPUT, ())
        for kind in _BY_USER:
            for index in groups.pop(kind, ()):
                groups[places.user_text_kind(self.texts[index], kind)].append(index)
        return groups

    def replaced(self, others: Iterable[tuple[int, bytearray]]) -> bytes:
        """Return the JSON with other bytes for some of the texts, which must come in order."""
        whole, done = memoryview(self.json), 0
        parts: list[bytearray | memoryview] = []
        for index, other in others:
            _, start, end = self._spots[index]
            parts += (whole[done:start], other)
            done = end
        return b"".join([*parts, whole[done:]])

    def _write_value(self, value: Any, trail: _Trail, depth: int, kind: str) -> None:
        value_type, out = type(value), self._out
        if value_type is str:
            self._by_kind[kind].append(len(self.texts))
            self.texts.append(value)
            start = len(out)
            out += quote(value)
            self._spots.append((trail, start, len(out)))
        elif value_type is not dict and value_type is not list:
            out += canonical(value)
        elif depth >= MAX_JSON_DEPTH:
            raise TooDeepError
        elif value_type is dict:
            self._write_object(value, trail, depth, kind)
        else:
            opening, depth = b"[", depth + 1
            write_object = self._write_object if depth < MAX_JSON_DEPTH else self._write_value
            for n, item in enumerate(value):
                out += opening
                (write_object if type(item) is dict else self._write_value)(item, (trail, n), depth, kind)
                opening = b","
            out += b"]" if value else b"[]"

    def _write_object(self, value: Json, trail: _Trail, depth: int, kind: str) -> None:
        out, texts, is_turn = self._out, self.texts, depth == _TURN_DEPTH
        if is_turn and kind is USER and type(trail[1]) is int:
            kind = places.turn_kind(value, self._answered)
            self._answered |= kind is ASSISTANT
        elif kind in _BY_USER and places.is_tool_result(value):
            kind = places.TOOL_RESULT
        by_model = kind is ASSISTANT
        if (by_model or is_turn) and ("type" in value or "thought" in value) and is_reasoning(value):
            out += canonical(value, MAX_JSON_DEPTH - depth)
            return
        if (members := self.key_sets.get(keys := tuple(value))) is None:
            members = self.key_sets[keys] = members_of(keys)
        for key, opening in members:
            if not depth:
                kind, self._answered = places.FIELD_KINDS.get(key, ""), False
            if self._with_keys:
                out += opening[:1]
                self.key_indices.add(len(texts))
                self._write_value(key, (trail, key), depth, _KEY)
                opening = b":"
            out += opening
            item = value[key]
            if by_model and key in REASONING_FIELDS:
                out += canonical(item, MAX_JSON_DEPTH - depth - 1)
            elif type(item) is str:  # Most values are, and a call for each would show in the profile.
                self._by_kind[kind].append(len(texts))
                texts.append(item)
                start = len(out)
                out += quote(item)
                self._spots.append(((trail, key), start, len(out)))
            else:
                self._write_value(
                    item, (trail, key), depth + 1, _TOOL_INPUT if by_model and key in DATA_FIELDS else kind
                )
        out += b"}" if keys else b"{}"
