"""An answer as the JSON objects that it is made of, edited in place so that no other byte changes."""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from proxy.dialects.jsontext import BOM, STRING, Json, load_object
from proxy.dialects.sse import DONE, blocks, data_in_place

Location = tuple[str | int, ...]
"""The keys and indexes that lead to a value, from the top."""

_TOKEN = re.compile(STRING.decode() + r"|[{}\[\],]")


class Edit(NamedTuple):
    """Text that takes the place of a range."""

    start: int
    end: int
    text: str


def edited(text: str, edits: Sequence[Edit]) -> str:
    parts, copied = [], 0
    for start, end, new in sorted(edits):
        parts += [text[copied:start], new]
        copied = end
    return "".join([*parts, text[copied:]])


class Document:
    """A plain answer, or one event with its framing. `value` is empty if it holds no JSON."""

    def __init__(self, block: bytes, json_text: bytes) -> None:
        """`json_text` is the JSON inside `block`, at the same offsets. Raises ValueError if unreadable."""
        solid = json_text.strip()
        value = {} if solid in (b"", DONE) else load_object(solid)
        if value is None:
            raise ValueError("a part of the answer is unreadable")
        self.value: Json = value
        self._block = block
        self._json_text = json_text
        self._edits: list[Edit] = []

    def source(self, location: Location) -> str:
        """How a string (less its quotes), an object or an array is spelled."""
        start, end = self._spans[location]
        return self._json_text[start:end].decode()

    def edit(self, location: Location, edits: Sequence[Edit]) -> None:
        """Changes a value's `source`."""
        start, end = self._spans[location]
        if self._block[start:end] != self._json_text[start:end]:
            raise ValueError("a value runs over several of an event's lines")
        self._edits.append(Edit(start, end, edited(self.source(location), edits).encode().decode("latin-1")))

    def __bytes__(self) -> bytes:
        return edited(self._block.decode("latin-1"), self._edits).encode("latin-1")

    @cached_property
    def _spans(self) -> dict[Location, tuple[int, int]]:
        spans: dict[Location, tuple[int, int]] = {}
        starts: list[int] = []
        steps: list[str | int] = []
        key_is_next = False
        for token in _TOKEN.finditer(self._json_text.decode("latin-1")):  # A character for each byte.
            mark = token[0]
            if mark in ("{", "["):
                starts.append(token.start())
                steps.append("" if mark == "{" else 0)
            elif mark in ("}", "]"):
                steps.pop()
                spans[tuple(steps)] = starts.pop(), token.end()
            elif mark == ",":
                if isinstance(steps[-1], int):
                    steps[-1] += 1
            elif key_is_next:
                steps[-1] = json.loads(mark) if "\\" in mark else mark[1:-1]
            else:
                spans[tuple(steps)] = token.start() + 1, token.end() - 1
            key_is_next = mark in ("{", ",") and isinstance(steps[-1], str)
        return spans


def documents(body: bytes, *, streamed: bool) -> list[Document]:
    """Joined as bytes, they are the body."""
    if streamed:
        return [Document(block, data_in_place(block)) for block in blocks(body)]
    return [Document(body, body.removeprefix(BOM).rjust(len(body)))]
