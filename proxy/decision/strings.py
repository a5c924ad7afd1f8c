"""Params as canonical JSON, cut at the strings that a mask or a rename may reach."""

from typing import Any

from proxy.decision.signature import TooDeepError, canonical, members_of, quoted
from proxy.dialects.jsontext import Json
from proxy.dialects.names import REASONING_FIELDS, is_reasoning
from proxy.limits import MAX_JSON_DEPTH

Place = tuple[str | int, ...]
"""The keys and indices that lead to a string."""

_Trail = tuple[Any, ...]
"""A place as a chain: the trail to its container, then its key there."""
_CUT = b"\0"
"""JSON writes this byte only as an escape."""
_TURN_DEPTH = 2
"""Where the messages and items of a conversation are."""


class Strings:
    """Every string but reasoning, in canonical order. One walk gathers them and writes the rest."""

    def __init__(self, params: Json, *, with_keys: bool = False) -> None:
        """Raises ValueError where `canonical` does."""
        self.texts: list[str] = []
        self.shapes: set[tuple[str, ...]] = set()
        """The keys of each object."""
        self.key_indices: set[int] = set()
        """Which of the texts are keys."""
        self._with_keys = with_keys
        self._trails: list[_Trail] = []
        self._rest = bytearray()
        self._object(params, (), 0, False)

    def place(self, index: int) -> Place:
        steps, trail = [], self._trails[index]
        while trail:
            trail, step = trail
            steps.append(step)
        return tuple(reversed(steps))

    def pieces(self) -> list[bytes]:
        """The JSON, in which text n is piece 2n + 1."""
        pieces = [b""] * (2 * len(self.texts) + 1)
        pieces[::2], pieces[1::2] = bytes(self._rest).split(_CUT), map(quoted, self.texts)
        return pieces

    def _value(self, value: Any, trail: _Trail, depth: int, by_model: bool) -> None:
        kind, rest = type(value), self._rest
        if kind is str:
            rest += _CUT
            self.texts.append(value)
            self._trails.append(trail)
        elif kind is not dict and kind is not list:
            rest += canonical(value)
        elif depth >= MAX_JSON_DEPTH:
            raise TooDeepError
        elif kind is dict:
            self._object(value, trail, depth, by_model)
        else:
            opening = b"["
            for n, item in enumerate(value):
                rest += opening
                self._value(item, (trail, n), depth + 1, by_model)
                opening = b","
            rest += b"]" if value else b"[]"

    def _object(self, value: Json, trail: _Trail, depth: int, by_model: bool) -> None:
        rest, is_turn = self._rest, depth == _TURN_DEPTH
        if (by_model or is_turn) and "type" in value and is_reasoning(value):
            rest += canonical(value, MAX_JSON_DEPTH - depth)
            return
        if is_turn:
            by_model = value.get("role") == "assistant"
        self.shapes.add(keys := tuple(value))
        for key, opening in members_of(keys):
            if self._with_keys:
                rest += opening[:1]
                self.key_indices.add(len(self.texts))
                self._value(key, (trail, key), depth, False)
                opening = b":"
            rest += opening
            item = value[key]
            if by_model and key in REASONING_FIELDS:
                rest += canonical(item, MAX_JSON_DEPTH - depth - 1)
            elif type(item) is str:  # Most values are, and a call for each would show.
                rest += _CUT
                self.texts.append(item)
                self._trails.append((trail, key))
            else:  # A tool's input is data, whatever its keys are called.
                self._value(item, (trail, key), depth + 1, by_model and key != "input")
        rest += b"}" if keys else b"{}"
