"""Changes the usage that a caller sees: zeroes it in a hit, or asks for it and withholds it from a stream."""

import re
from collections.abc import Collection

from proxy.dialects.jsontext import STRING, Location, as_object, dumps, load_exact, load_object, spans
from proxy.dialects.reader import BodyFormat, format_of, sniff_format
from proxy.dialects.sse import blank_framing, split_blocks, take_whole_blocks
from proxy.limits import KIB

_STRING_OR_NUMBER = re.compile(STRING + rb"|(-?[0-9][0-9.eE+-]*+|NaN|-?Infinity)")
USAGE_ON_REQUEST = ("chat/completions", "completions")
"""The routes whose streams have usage only on request."""
_MAX_EVENT_BYTES = 64 * KIB


class LiveZeroing:
    """Zeroes the usage of an answer as it arrives: a stream an event at a time, a plain one at its end.

    It edits the text, so no other byte can change.
    """

    def __init__(self, locations: Collection[Location], content_type: str) -> None:
        self._locations = locations
        self._content_type = content_type
        self._format: BodyFormat | None = None
        self._held = bytearray()

    def feed(self, piece: bytes) -> bytes:
        """Return what can go out now."""
        if self._format is None and not self._held and piece.isspace():
            return piece
        self._held += piece
        added = len(piece) if self._format else len(self._held)
        self._format = self._format or sniff_format(self._held, self._content_type)
        if self._format is BodyFormat.STREAM:
            return self._zero_events(take_whole_blocks(self._held, added))
        return self.finish(b"") if self._format is BodyFormat.RAW else b""

    def finish(self, end: bytes) -> bytes:
        """Return all that is left, once `end` is added. Bare audio and text have no usage."""
        rest, self._held = b"".join((self._held, end)), bytearray()
        found = self._format or format_of(rest, self._content_type)
        if found is BodyFormat.STREAM:
            return self._zero_events(rest)
        if found is BodyFormat.RAW:
            return rest
        top = [location for location in self._locations if len(location) == 1]
        return _zero_numbers(rest, rest, top, depth=found is BodyFormat.ARRAY)

    def _zero_events(self, stream: bytes) -> bytes:
        return b"".join(
            _zero_numbers(block, blank_framing(block), self._locations) if b'"usage' in block else block
            for block in split_blocks(stream)
        )


def _zero_numbers(text: bytes, json_text: bytes, locations: Collection[Location], depth: int = 0) -> bytes:
    """`json_text` is the JSON inside `text`, at the same offsets. The locations start at `depth`."""
    parts, copied = [], 0
    for location, start, end in spans(json_text):
        if location[depth:] in locations and json_text[start - 1 : start] != b'"':
            for token in _STRING_OR_NUMBER.finditer(json_text, start, end):
                if token[1]:
                    parts += [text[copied : token.start()], b"0"]
                    copied = token.end()
    return b"".join([*parts, text[copied:]])


def add_include_usage(body: bytes) -> bytes | None:
    """Add `include_usage` to the body of a streamed request. Return None if it asks already."""
    if b'"stream_options"' not in body:
        return body.rstrip()[:-1] + b',"stream_options":{"include_usage":true}}'
    fields = load_exact(body)
    options = as_object(fields.get("stream_options"))
    if options.get("include_usage") is True:
        return None
    return dumps(fields | {"stream_options": options | {"include_usage": True}})


class UsageFilter:
    """Drops the event that holds nothing but usage from a stream as it passes."""

    def __init__(self) -> None:
        self._kept = self._dropped = self._released = 0
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> bytes:
        """Return the events that have ended. An empty chunk is the stream's end."""
        self._pending += chunk
        whole = take_whole_blocks(self._pending, len(chunk))
        if not chunk or len(self._pending) > _MAX_EVENT_BYTES:
            whole += self._pending
            self._pending.clear()
        kept = b"".join(block for block in split_blocks(whole) if not _is_only_usage(block))
        self._kept += len(kept)
        self._dropped += len(whole) - len(kept)
        return kept

    def release(self, released: int) -> int:
        """Given how much of the unfiltered stream may go out, return how much of the filtered one may."""
        self._released = max(self._released, min(self._kept, released - self._dropped))
        return self._released


def _is_only_usage(block: bytes) -> bool:
    event = b'_tokens"' in block and load_object(blank_framing(block))
    return bool(event and event.get("usage") and not event.get("choices") and not event.get("error"))
