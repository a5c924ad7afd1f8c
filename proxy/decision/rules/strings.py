"""Params as canonical JSON, and where in it the strings are that a mask or a rename may reach."""

from collections.abc import Iterable
from typing import Any

from proxy.decision.signature import TooDeepError, canonical, members_of, quoted
from proxy.dialects.jsontext import Json
from proxy.dialects.names import REASONING_FIELDS, is_reasoning
from proxy.limits import MAX_JSON_DEPTH

Place = tuple[str | int, ...]
"""The keys and indices that lead to a string."""

_Trail = tuple[Any, ...]
"""A place as a chain: the trail to its container, then its key there."""
_TURN_DEPTH = 2
"""Where the messages and items of a conversation are."""


class Strings:
    """Every string but reasoning, in canonical order. One walk gathers them and writes the JSON."""

    def __init__(self, params: Json, *, with_keys: bool = False) -> None:
        """Raises ValueError where `canonical` does."""
        self.texts: list[str] = []
        self.key_sets: dict[tuple[str, ...], list[tuple[str, bytes]]] = {}
        """The keys of each object, with what `members_of` makes of them."""
        self.key_indices: set[int] = set()
        """Which of the texts are keys."""
        self._with_keys = with_keys
        self._spots: list[tuple[_Trail, int, int]] = []
        """The place of each text, and where in the JSON it starts and ends."""
        self._out = bytearray()
        self._object(params, (), 0, False)
        self.json = bytes(self._out)

    def place(self, index: int) -> Place:
        steps, trail = [], self._spots[index][0]
        while trail:
            trail, step = trail
            steps.append(step)
        return tuple(reversed(steps))

    def replaced(self, others: Iterable[tuple[int, bytearray]]) -> bytes:
        """The JSON with other bytes for some of the texts, which come in order."""
        whole, done = memoryview(self.json), 0
        parts: list[bytearray | memoryview] = []
        for index, other in others:
            _, start, end = self._spots[index]
            parts += (whole[done:start], other)
            done = end
        return b"".join([*parts, whole[done:]])

    def _value(self, value: Any, trail: _Trail, depth: int, by_model: bool) -> None:
        kind, out = type(value), self._out
        if kind is str:
            self.texts.append(value)
            start = len(out)
            out += quoted(value)
            self._spots.append((trail, start, len(out)))
        elif kind is not dict and kind is not list:
            out += canonical(value)
        elif depth >= MAX_JSON_DEPTH:
            raise TooDeepError
        elif kind is dict:
            self._object(value, trail, depth, by_model)
        else:
            opening, depth = b"[", depth + 1
            write_object = self._object if depth < MAX_JSON_DEPTH else self._value
            for n, item in enumerate(value):
                out += opening
                (write_object if type(item) is dict else self._value)(item, (trail, n), depth, by_model)
                opening = b","
            out += b"]" if value else b"[]"

    def _object(self, value: Json, trail: _Trail, depth: int, by_model: bool) -> None:
        out, is_turn = self._out, depth == _TURN_DEPTH
        if (by_model or is_turn) and "type" in value and is_reasoning(value):
            out += canonical(value, MAX_JSON_DEPTH - depth)
            return
        if is_turn:
            by_model = value.get("role") == "assistant"
        if (members := self.key_sets.get(keys := tuple(value))) is None:
            members = self.key_sets[keys] = members_of(keys)
        for key, opening in members:
            if self._with_keys:
                out += opening[:1]
                self.key_indices.add(len(self.texts))
                self._value(key, (trail, key), depth, False)
                opening = b":"
            out += opening
            item = value[key]
            if by_model and key in REASONING_FIELDS:
                out += canonical(item, MAX_JSON_DEPTH - depth - 1)
            elif type(item) is str:  # Most values are, and a call for each would show.
                self.texts.append(item)
                start = len(out)
                out += quoted(item)
                self._spots.append(((trail, key), start, len(out)))
            else:  # A tool's input is data, whatever its keys are called.
                self._value(item, (trail, key), depth + 1, by_model and key != "input")
        out += b"}" if keys else b"{}"
