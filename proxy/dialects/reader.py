"""Follows an answer as it arrives, and says how much of it may reach the caller before it is committed.

The body's first bytes tell its format, since a Content-Type can be wrong. The reader for that format hands
the content to the API's `ResponseParser`, and holds back the end: a brace, a terminal event or a last byte.
"""

import contextlib
import re
from enum import Enum, auto
from functools import cache

from proxy.dialects.jsontext import (
    PADDING,
    Skimmer,
    as_objects,
    as_text,
    has_too_many_containers,
    load,
    load_object,
)
from proxy.dialects.parser import RequestTraits, ResponseParser, Verdict
from proxy.dialects.sse import DONE, HEAD_BYTES, Framer, SseEvent, closing_brace, is_event_stream
from proxy.limits import KIB

_START = re.compile(rb'(\{[\s"}])|(\[\s*\{[\s"}])|data:|event:|id:|retry:|:[\r\n ]|:[ -~]{5}')
_TELLING_BYTES = 6
_HEAD = re.compile(b"[%b]*+(.{0,%d})" % (PADDING, _TELLING_BYTES), re.DOTALL)
_WEB_PAGE = re.compile(rb"<(?:!doctype html|html)", re.IGNORECASE)


class BodyFormat(Enum):
    JSON = auto()
    STREAM = auto()
    ARRAY = auto()
    """A stream that is one JSON array, as Gemini sends unless it is asked for events."""
    RAW = auto()
    """Audio, bare text, or rubbish."""


def sniff_format(start: bytes | bytearray, content_type: str) -> BodyFormat | None:
    """Tell a body's format from its start. Return None if too little of it has come."""
    head = match[1] if (match := _HEAD.match(start)) else b""
    if known := _START.match(head):
        return BodyFormat.JSON if known[1] else BodyFormat.ARRAY if known[2] else BodyFormat.STREAM
    return _format_by_label(content_type) if len(head) == _TELLING_BYTES else None


def format_of(body: bytes, content_type: str) -> BodyFormat:
    return sniff_format(body, content_type) or _format_by_label(content_type)


def _format_by_label(content_type: str) -> BodyFormat:
    return BodyFormat.STREAM if is_event_stream(content_type) else BodyFormat.RAW


class _JsonReader:
    """Reads an answer that is one JSON object, and holds back its closing brace."""

    closing = b"}"

    def __init__(self, parser: ResponseParser) -> None:
        self._parser = parser
        self._chunks: list[bytes] = []
        self._skimmer: Skimmer | None = None
        self._fed = 0
        self._brace: int | None = None

    def feed(self, chunk: bytes) -> int:
        (self._skimmer.feed if self._skimmer else self._chunks.append)(chunk)
        self._brace = closing_brace(chunk, self._fed, self._brace, self.closing)
        self._fed += len(chunk)
        return self._fed if self._brace is None else self._brace

    def overflow(self) -> None:
        parser = self._parser
        self._skimmer = self._skimmer or Skimmer(parser.id_field, parser.usage_field, parser.model_field)
        for chunk in self._chunks:
            self._skimmer.feed(chunk)
        self._chunks.clear()

    def close(self, asked: RequestTraits) -> None:
        parser, text = self._parser, b"".join(self._chunks)
        body = None if self._skimmer else load_object(text)
        if body is None and has_too_many_containers(text):
            self.overflow()
        self._chunks.clear()
        members = self._skimmer.members if self._skimmer else body or {}
        parser.note_id(members)
        parser.note_usage(members, final=True)
        if body is not None:
            parser.note_error(body, as_text(body.get("type")))
            parser.read_body(body)


class _ArrayReader(_JsonReader):
    """Reads a stream that is one JSON array, and holds back its closing bracket."""

    closing = b"]"

    def close(self, asked: RequestTraits) -> None:
        with contextlib.suppress(ValueError):
            for event in as_objects(load(b"".join(self._chunks))):
                self._parser.note_error(event)
                self._parser.read_event("", event)
            self._parser.read_close()
        self._chunks.clear()


class _RawReader:
    """Reads an answer that is bare audio or text, and holds back its last byte."""

    def __init__(self, parser: ResponseParser, content_type: str) -> None:
        self._parser = parser
        self._content_type = content_type
        self._head = b""
        self._fed = 0

    def feed(self, chunk: bytes) -> int:
        self._head += chunk[: KIB - len(self._head)]
        self._fed += len(chunk)
        return self._fed - 1

    def overflow(self) -> None:
        self._parser.forget()

    def close(self, asked: RequestTraits) -> None:
        if not _WEB_PAGE.match(self._head):  # A gateway's or a captive portal's, under a 200.
            self._parser.read_raw(self._head, self._content_type, asked)


class _StreamReader:
    """Reads an event stream, and holds back its terminal event."""

    def __init__(self, parser: ResponseParser) -> None:
        self._parser = parser
        self._framer = Framer()
        self._released = 0
        self._overflowed = False

    def feed(self, chunk: bytes) -> int:
        for event in self._framer.feed(chunk):
            self._read(event)
        if self._overflowed:
            self._parser.forget()
        if not (self._parser.ended or (self._parser.ends_at_close and self._parser.finished)):
            self._released = max(self._released, self._find_safe_end())
        return self._released

    def overflow(self) -> None:
        self._overflowed = True
        self._parser.forget()

    def close(self, asked: RequestTraits) -> None:
        for event in self._framer.close():
            self._read(event)
        if not self._parser.ended:
            self._parser.read_close()

    def _read(self, event: SseEvent) -> None:
        parser, name, terminal = self._parser, event.name.decode("latin-1"), event.data == DONE
        value = load_object(event.data) if event.data and not terminal else {}
        kind = (value and as_text(value.get("type"))) or name
        parser.note_error(value or {}, "error" if name == "error" else kind)
        if parser.ended:
            return
        if terminal:
            parser.read_done()
        elif value is None:
            parser.unreadable = True
            terminal = _head_without_spaces(event.data).startswith(
                _terminal_data_starts(parser.terminal_types)
            )
        elif event.data:
            parser.read_event(kind, value)
        if terminal or kind in parser.terminal_types or name in parser.terminal_types:
            parser.ended = True
        self._released = max(self._released, event.start)

    def _find_safe_end(self) -> int:
        """Find how far the stream can go out, whatever its unfinished event turns out to be."""
        framer, types = self._framer, self._parser.terminal_types
        if framer.start is None and not framer.line:
            return framer.fed
        # Holding an oversized event from its start would take memory without bound.
        if not framer.oversized and (
            framer.name.decode("latin-1") in types
            or (framer.data and _may_start_with(framer.data, _terminal_data_starts(types)))
            or (framer.line and _may_start_with(framer.line, _terminal_line_starts(types)))
        ):
            return framer.line_start if framer.start is None else framer.start
        brace = framer.brace
        return framer.fed if brace is None else brace


_FormatReader = _JsonReader | _StreamReader | _RawReader


class Reader:
    """Follows one 2xx answer. It never raises, and where the bytes were cut makes no difference."""

    __slots__ = ("_inner", "_overflowed", "_padding", "_start", "content_type", "format", "parser")

    def __init__(self, parser: ResponseParser, content_type: str) -> None:
        self.content_type = content_type
        """As given, unless the body has shown that to be wrong about whether it is a stream."""
        self.format = BodyFormat.JSON if "json" in content_type.lower() else _format_by_label(content_type)
        """As labelled, until the first bytes tell."""
        self.parser = parser
        self._inner: _FormatReader | None = None
        self._overflowed = False
        self._padding = 0
        self._start = b""

    @property
    def ended(self) -> bool:
        """Whether a stream's terminal event has been seen."""
        return self.parser.ended

    @property
    def finished(self) -> bool:
        """Whether a stream's output has finished. Its usage and terminal event may be still to come."""
        return self.parser.ended or self.parser.finished

    def feed(self, chunk: bytes) -> int:
        """Return how many of all the bytes fed so far may go to the caller before the commit."""
        if self._inner is None:
            start = (self._start + chunk).lstrip(PADDING)
            self._padding += len(self._start) + len(chunk) - len(start)
            if (found := sniff_format(start, self.content_type)) is None:
                self._start = start
                return self._padding
            self._inner, self._start, chunk = self._start_reading(found), b"", start
        return self._padding + self._inner.feed(chunk)

    def overflow(self) -> None:
        """Read only the usage and id from now on, in bounded memory, since the answer is too large."""
        self._overflowed = True
        if self._inner:
            self._inner.overflow()

    def finish(self, asked: RequestTraits, *, limit_in_signature: bool) -> Verdict:
        """Judge what was fed, as a body that was closed cleanly. Call it once."""
        if self._inner is None:
            self._inner = self._start_reading(_format_by_label(self.content_type))
            self._inner.feed(self._start)
        self._inner.close(asked)
        streamed = isinstance(self._inner, _StreamReader | _ArrayReader)
        return self.parser.verdict(asked, limit_in_signature, streamed=streamed)

    def _start_reading(self, found: BodyFormat) -> _FormatReader:
        self.format, streamed = found, found is BodyFormat.STREAM
        if streamed != is_event_stream(self.content_type):
            self.content_type = "text/event-stream" if streamed else "application/json"
        inner: _FormatReader
        if found in (BodyFormat.RAW, BodyFormat.ARRAY) and self.parser.reads_raw:
            inner = _RawReader(self.parser, self.content_type)
        elif found is BodyFormat.ARRAY and self.parser.ends_at_close:
            inner = _ArrayReader(self.parser)
        else:
            inner = _StreamReader(self.parser) if streamed else _JsonReader(self.parser)
        if self._overflowed:
            inner.overflow()
        return inner


@cache
def _terminal_data_starts(types: frozenset[str]) -> tuple[bytes, ...]:
    return (DONE, *(f'{{"type":"{kind}"'.encode() for kind in types))


@cache
def _terminal_line_starts(types: frozenset[str]) -> tuple[bytes, ...]:
    names = (f"event:{kind}".encode() for kind in types)
    return (*names, *(b"data:" + start for start in _terminal_data_starts(types)))


def _head_without_spaces(text: bytes | bytearray) -> bytes:
    return b"".join(text[:HEAD_BYTES].split())


def _may_start_with(text: bytearray, starts: tuple[bytes, ...]) -> bool:
    head = _head_without_spaces(text)
    return head.startswith(starts) or any(start.startswith(head) for start in starts)
