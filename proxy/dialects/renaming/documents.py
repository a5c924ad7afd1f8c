"""Splits an answer into its JSON objects, and edits them in place so that no other byte changes."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from proxy.dialects.jsontext import BOM, Json, Location, load_object, spans
from proxy.dialects.sse import DONE, blank_framing, split_blocks


class UnsafeAnswerError(ValueError):
    """A stored answer cannot be given to this request. The message says why, and is fit to show."""


class Edit(NamedTuple):
    """Text that takes the place of a range."""

    start: int
    end: int
    text: str


def apply_edits(text: str, edits: Sequence[Edit]) -> str:
    """Apply edits that do not overlap."""
    parts, copied = [], 0
    for start, end, new in sorted(edits):
        parts += [text[copied:start], new]
        copied = end
    return "".join([*parts, text[copied:]])


class Document:
    """A plain answer, or one event with its framing. `value` is empty if it holds no JSON."""

    def __init__(self, block: bytes, json_text: bytes) -> None:
        """`json_text` is the JSON inside `block`, at the same offsets."""
        solid = json_text.strip()
        value = {} if solid in (b"", DONE) else load_object(solid)
        if value is None:
            raise UnsafeAnswerError("a part of the answer is unreadable")
        self.value: Json = value
        self._block = block
        self._json_text = json_text
        self.edits: list[Edit] = []

    def source(self, location: Location) -> str:
        """Return how a string (less its quotes), an object or an array is spelled."""
        start, end = self._spans[location]
        return self._json_text[start:end].decode()

    def edit(self, location: Location, edits: Sequence[Edit]) -> None:
        """Change a value's `source`."""
        if not edits:
            return
        start, end = self._spans[location]
        if self._block[start:end] != self._json_text[start:end]:
            raise UnsafeAnswerError("a value of the answer runs over several of an event's lines")
        self.edits.append(
            Edit(start, end, apply_edits(self.source(location), edits).encode().decode("latin-1"))
        )

    def __bytes__(self) -> bytes:
        return apply_edits(self._block.decode("latin-1"), self.edits).encode("latin-1")

    @cached_property
    def _spans(self) -> dict[Location, tuple[int, int]]:
        return {location: (start, end) for location, start, end in spans(self._json_text)}


def split_documents(body: bytes, *, streamed: bool) -> list[Document]:
    """Split a body into documents that give it back when joined as bytes."""
    if streamed:
        return [Document(block, blank_framing(block)) for block in split_blocks(body)]
    return [Document(body, body.removeprefix(BOM).rjust(len(body)))]
