"""Asks for the usage of a chat stream whose caller did not, and keeps the extra event from that caller."""

from proxy.dialects.jsontext import as_object, dumps, load_exact, load_object
from proxy.dialects.sse import blocks, data_in_place, take_whole_blocks
from proxy.limits import KIB

USAGE_ON_REQUEST = ("chat/completions", "completions")
"""The routes whose streams have usage only on request."""
_MAX_EVENT_BYTES = 64 * KIB


def asking_for_usage(body: bytes) -> bytes | None:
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
        kept = b"".join(block for block in blocks(whole) if not _is_only_usage(block))
        self._kept += len(kept)
        self._dropped += len(whole) - len(kept)
        return kept

    def release(self, released: int) -> int:
        """Given how much of the unfiltered stream may go out, return how much of the filtered one may."""
        self._released = max(self._released, min(self._kept, released - self._dropped))
        return self._released


def _is_only_usage(block: bytes) -> bool:
    event = b'_tokens"' in block and load_object(data_in_place(block))
    return bool(event and event.get("usage") and not event.get("choices") and not event.get("error"))
