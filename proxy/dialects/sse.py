"""Splits an event stream into events, and keeps the offsets that a reader needs to hold back its end."""

from collections.abc import Iterator
from typing import NamedTuple

from proxy.dialects.jsontext import BOM
from proxy.limits import MAX_ENTRY_BYTES

DONE = b"[DONE]"
_DATA = b"data:"
_GAPS = (b"\n\n", b"\n\r\n")
HEAD_BYTES = 128
"""Enough of a line to tell what kind it is."""


def is_event_stream(content_type: str) -> bool:
    return content_type.partition(";")[0].strip().lower() == "text/event-stream"


def closing_brace(piece: bytes, offset: int, before: int | None, brace: bytes = b"}") -> int | None:
    """Find the brace that a text ends in, whitespace aside, once `piece` is added to it at `offset`."""
    solid = piece.rstrip()
    if not solid:
        return before
    return offset + len(solid) - 1 if solid.endswith(brace) else None


class SseEvent(NamedTuple):
    name: bytes
    data: bytes
    """Without the whitespace around it. Only its head, if the event was past the entry limit."""
    start: int


class Framer:
    """Turns a stream's chunks into events. Its public fields describe the event that is still unfinished."""

    def __init__(self) -> None:
        self.fed = 0
        self.line = bytearray()
        self.line_start = 0
        self.start: int | None = None
        self.name = b""
        self.data = bytearray()
        self.oversized = False
        self._after_cr = False
        self._data_brace: int | None = None
        self._line_brace: int | None = None

    def feed(self, chunk: bytes) -> Iterator[SseEvent]:
        if not chunk:
            return
        if self._after_cr and chunk.startswith(b"\n"):
            chunk = chunk[1:]
            self.line_start = self.fed = self.fed + 1
        self._after_cr = chunk.endswith(b"\r")
        for piece in chunk.splitlines(keepends=True):
            offset = self.fed
            self.fed += len(piece)
            line = piece.rstrip(b"\r\n")
            self._line_brace = closing_brace(line, offset, self._line_brace)
            if len(line) == len(piece):
                self.line += piece
            elif event := self._end_line(line):
                yield event
        if len(self.line) + len(self.data) > MAX_ENTRY_BYTES:
            self.oversized = True
            del self.line[HEAD_BYTES:], self.data[HEAD_BYTES:]

    def close(self) -> Iterator[SseEvent]:
        """Yield the last event, if no blank line came after it."""
        for _ in range(2):
            if event := self._end_line(b""):
                yield event

    @property
    def brace(self) -> int | None:
        """Where the `}` is that may turn out to have closed this event's data."""
        if self._data_brace is None and self.line.startswith(_DATA):
            return self._line_brace
        return self._data_brace

    def _end_line(self, line: bytes) -> SseEvent | None:
        if self.line:
            line = b"".join((self.line, line))
            self.line.clear()
        start, self.line_start = self.line_start, self.fed
        brace, self._line_brace = self._line_brace, None
        if not line:
            return self._end_event()
        field, _, value = line.partition(b":")
        if field and self.start is None:
            self.start = start
        if field == b"event":
            self.name = value.strip()[:HEAD_BYTES]
        elif field == b"data" and (value := value.strip()):
            if self.data:
                self.data += b"\n"
            self.data += value
            self._data_brace = brace
        elif field.startswith(b"{"):
            self.name = b"error"  # Gemini ends a stream that fails with bare JSON.
        return None

    def _end_event(self) -> SseEvent | None:
        event = None
        if self.start is not None and (self.data or self.name):
            event = SseEvent(
                self.name, bytes(self.data[:HEAD_BYTES] if self.oversized else self.data), self.start
            )
        self.data.clear()
        self.name, self.start, self._data_brace, self.oversized = b"", None, None, False
        return event


def parse_events(body: bytes) -> Iterator[SseEvent]:
    framer = Framer()
    yield from framer.feed(body.removeprefix(BOM))
    yield from framer.close()


def split_blocks(body: bytes) -> Iterator[bytes]:
    """Cut a stream after each blank line, to edit an event at a time. The blocks join to the stream."""
    if body.startswith(BOM):
        yield BOM
    lines = []
    for line in body.removeprefix(BOM).splitlines(keepends=True):
        lines.append(line)
        if line[0] in b"\r\n":
            yield b"".join(lines)
            lines = []
    yield b"".join(lines)


def blank_framing(block: bytes) -> bytes:
    """Turn all of a block but its data into spaces, which leaves every offset as it was."""
    lines = block.splitlines(keepends=True)
    return b"".join(
        (line[len(_DATA) :] if line.startswith(_DATA) else b"").rjust(len(line)) for line in lines
    )


def with_data(block: bytes, data: bytes) -> bytes:
    """Replace a block's data lines with one that holds `data`."""
    lines = block.splitlines(keepends=True)
    first, *rest = [n for n, line in enumerate(lines) if line.startswith(_DATA)]
    lines[first] = b"%b %b%b" % (_DATA, data, lines[first][len(lines[first].rstrip()) :])
    return b"".join(line for n, line in enumerate(lines) if n not in rest)


def take_whole_blocks(pending: bytearray, added: int) -> bytes:
    """Remove and return the blocks that have ended, now that `added` more bytes are at the buffer's end."""
    searched = max(0, len(pending) - added - 2)
    ready = max((at + len(gap) for gap in _GAPS if (at := pending.rfind(gap, searched)) >= 0), default=0)
    whole = bytes(pending[:ready])
    del pending[:ready]
    return whole
