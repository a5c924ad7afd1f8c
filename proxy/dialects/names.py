"""Finds names in a text, and recognises reasoning. Requests and answers share these definitions."""

import json
import re
from bisect import bisect_right
from collections.abc import Collection, Iterator
from functools import lru_cache

from proxy.dialects.jsontext import Json, as_text

MIN_NAME_LENGTH = 4
"""A shorter name could be any word or number, so it is a name only where a pattern matched it."""

REASONING_FIELDS = frozenset(
    {"reasoning", "reasoning_content", "reasoning_details", "thought_signature", "thoughtSignature"}
)
"""The members of an assistant's message that are reasoning."""
DATA_FIELDS = ("input", "args")
"""The members that hold a tool's input, in which those are ordinary keys."""
_REASONING_TYPES = ("thinking", "redacted_thinking", "reasoning", "signature_delta", "response.reasoning")

_FIRST_UNSPACED = "\u0e00"
"""From Thai on, through kana, Han and Hangul, scripts put no space around a name."""
_ESCAPE = re.compile(r'\\(?:u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})|u(?i:[0-9a-f]{4})|["\\/bfnrt])')


Span = tuple[int, int, str]
"""One place where a name stands: its start, its end and the name."""


def is_reasoning(part: Json) -> bool:
    """Tell whether a content block, an item, a delta or an event is reasoning as a whole."""
    if "type" in part:
        return as_text(part["type"]).startswith(_REASONING_TYPES)
    return part.get("thought") is True


def extends_word(neighbour: str, edge: str) -> bool:
    """Tell whether a neighbour makes a name, whose nearest character is `edge`, part of a longer word."""
    if neighbour >= _FIRST_UNSPACED and edge.isascii():
        return False
    return neighbour.isalnum() or neighbour in ("_", "-")


def find_names(text: str, names: Collection[str]) -> list[Span]:
    """Locate these names where no word touches them, in order. Of two that overlap, the longer counts."""
    present = [name for name in names if name and name in text]
    if len(present) <= 1:
        return [span for name in present for span in _find_occurrences(text, name, None)]
    taken, spans = bytearray(len(text)), []
    # Names of one length go by position, so that their spelling decides nothing.
    for length in sorted({len(name) for name in present}, reverse=True):
        peers = (name for name in present if len(name) == length)
        for span in sorted(span for name in peers for span in _find_occurrences(text, name, taken)):
            if not taken[start := span[0]]:
                taken[start : start + length] = b"\1" * length
                spans.append(span)
    return sorted(spans)


def _find_occurrences(text: str, name: str, taken: bytearray | None) -> Iterator[Span]:
    start = text.find(name)
    while start >= 0:
        end = start + len(name)
        # What is taken is longer than this name, so it would cover one of its ends.
        free = taken is None or not (taken[start] or taken[end - 1])
        if (
            free
            and not extends_word(text[start - 1 : start], name[0])
            and not extends_word(text[end : end + 1], name[-1])
        ):
            yield start, end, name
            start = text.find(name, end)
        else:
            start = text.find(name, start + 1)


@lru_cache(maxsize=1024)
def _decode_escape(escape: str) -> str:
    character: str = json.loads(f'"{escape}"')
    return character


class UnescapedText:
    """A JSON text, such as a tool call's arguments, with its escapes read. It knows where each one was."""

    __slots__ = ("_ends", "_shifts", "text")

    def __init__(self, source: str) -> None:
        self._ends = [0]
        self._shifts = [0]
        self.text = _ESCAPE.sub(self._read, source)

    def _read(self, escape: re.Match[str]) -> str:
        character = _decode_escape(escape[0])
        self._shifts.append(self._shifts[-1] + len(escape[0]) - len(character))
        self._ends.append(escape.end() - self._shifts[-1])
        return character

    def in_source(self, offset: int) -> int:
        return offset + self._shifts[bisect_right(self._ends, offset) - 1]
