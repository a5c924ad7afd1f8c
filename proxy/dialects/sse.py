"""Event-stream framing: bytes in, events out, with the offsets that holding back an ending needs."""

from collections.abc import Iterator
from typing import NamedTuple

from proxy.dialects.jsontext import BOM, closing_brace
from proxy.limits import MAX_ENTRY_BYTES

DONE = b"[DONE]"
_DATA = b"data:"
_GAPS = (b"\n\n", b"\n\r\n")
HEAD_BYTES = 128
"""Enough of a line to tell what kind it is."""


def is_event_stream(content_type: str) -> bool:
    return content_type.partition(";")[0].strip().lower() == "text/event-stream"


class SseEvent(NamedTuple):
    name: bytes
    data: bytes
    """Without the whitespace around it. Only its head, if the event was past the entry limit."""
    start: int


class Framer:
    """Offsets count from the start of the stream. The public fields describe what is still unfinished."""

    __slots__ = (
        "_after_cr",
        "_data_brace",
        "_line_brace",
        "data",
        "fed",
        "line",
        "line_start",
        "name",
        "oversized",
        "start",
    )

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
        """The last event, if no blank line came after it."""
        for _ in range(2):
            if event := self._end_line(b""):
                yield event

    @property
    def line_head(self) -> bytearray:
        head = self.line[:HEAD_BYTES]
        return head if self.line_start else head.lstrip(BOM)

    @property
    def brace(self) -> int | None:
        """Where the `}` is that may turn out to have closed this event's data."""
        if self._data_brace is None and self.line_head.startswith(b"data:"):
            return self._line_brace
        return self._data_brace

    def _end_line(self, line: bytes) -> SseEvent | None:
        if self.line:
            line = b"".join((self.line, line))
            self.line.clear()
        start, self.line_start = self.line_start, self.fed
        brace, self._line_brace = self._line_brace, None
        if start == 0:
            line = line.removeprefix(BOM)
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


def events(body: bytes) -> Iterator[SseEvent]:
    framer = Framer()
    yield from framer.feed(body)
    yield from framer.close()


def blocks(body: bytes) -> Iterator[bytes]:
    """A stream cut after each blank line, for editing an event at a time. Joined, they are the stream."""
    if body.startswith(BOM):
        yield BOM
    lines = []
    for line in body.removeprefix(BOM).splitlines(keepends=True):
        lines.append(line)
        if line[0] in b"\r\n":
            yield b"".join(lines)
            lines = []
    yield b"".join(lines)


def data_in_place(block: bytes) -> bytes:
    """A block with all but its data turned into spaces, so that an offset in one is an offset in both."""
    lines = block.splitlines(keepends=True)
    return b"".join(
        (line[len(_DATA) :] if line.startswith(_DATA) else b"").rjust(len(line)) for line in lines
    )


def with_data(block: bytes, data: bytes) -> bytes:
    """A block whose data lines give way to one that holds `data`."""
    lines = block.splitlines(keepends=True)
    first, *rest = [n for n, line in enumerate(lines) if line.startswith(_DATA)]
    lines[first] = b"%b %b%b" % (_DATA, data, lines[first][len(lines[first].rstrip()) :])
    return b"".join(line for n, line in enumerate(lines) if n not in rest)


class WholeBlocks:
    """Holds a stream's bytes back until their block has ended."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, piece: bytes) -> bytes:
        pending = self._pending
        searched = max(0, len(pending) - 2)
        pending += piece
        ready = max((at + len(gap) for gap in _GAPS if (at := pending.rfind(gap, searched)) >= 0), default=0)
        whole = bytes(pending[:ready])
        del pending[:ready]
        return whole

    def rest(self) -> bytes:
        return bytes(self._pending)
