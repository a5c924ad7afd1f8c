"""Reads an answer that is one JSON object, and holds back its closing brace."""

import re
from itertools import islice

from proxy.dialects.jsontext import BOM, Json, as_text, closing_brace, load_object
from proxy.dialects.tally import RequestTraits, Tally, Verdict
from proxy.dialects.value_count import is_too_intricate
from proxy.limits import KIB

TAIL_BYTES = 64 * KIB
MAX_USAGE_KEYS_TRIED = 16
_USAGE_KEY = re.compile(rb'[,{]\s*+(?="usage")')


class PlainReader:
    __slots__ = ("_brace", "_chunks", "_fed", "_tail", "_tally")

    ended = finished = False

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._chunks: list[bytes] = []
        self._tail: _Tail | None = None
        self._fed = 0
        self._brace: int | None = None

    def feed(self, chunk: bytes) -> int:
        if self._tail is None:
            self._chunks.append(chunk)
        else:
            self._tail.feed(chunk)
        self._brace = closing_brace(chunk, self._fed, self._brace)
        self._fed += len(chunk)
        return self._fed if self._brace is None else self._brace

    def overflow(self) -> None:
        self._tail = self._tail or _Tail()
        for chunk in self._chunks:
            self._tail.feed(chunk)
        self._chunks.clear()

    def finish(self, asked: RequestTraits, *, limit_in_signature: bool) -> Verdict:
        tally = self._tally
        text = b"".join(self._chunks).removeprefix(BOM)
        body = None if self._tail else load_object(text)
        if body is None and is_too_intricate(text):
            self.overflow()
        if self._tail is not None:
            tally.note_usage(self._tail.last_members(), final=True)
        elif body is not None:
            tally.note_error(body, as_text(body.get("type")))
            tally.note_id(body)
            tally.note_usage(body, final=True)
            tally.read_body(body)
        self._chunks.clear()
        return tally.verdict(asked, limit_in_signature, streamed=False)


class _Tail:
    """The end of a body too large to keep, and whether its braces balance."""

    def __init__(self) -> None:
        self._bytes = bytearray()
        self._depth = 0
        self._in_string = False
        self._escape = b""

    def feed(self, chunk: bytes) -> None:
        self._bytes += chunk[-TAIL_BYTES:]
        del self._bytes[:-TAIL_BYTES]
        text = self._escape + chunk
        if b"\\" in text:
            text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
        self._escape = b"\\" if text.endswith(b"\\") else b""
        parts = text.split(b'"')
        outside = b"".join(parts[self._in_string :: 2])
        if b"{" in outside or b"}" in outside:
            self._depth += outside.count(b"{") - outside.count(b"}")
        self._in_string ^= len(parts) % 2 == 0

    def last_members(self) -> Json:
        """The top-level members from `usage` on; none unless they are certain to be that."""
        if self._depth or self._in_string:
            return {}
        # In a body that balances, only top-level members run on to the end as one whole object.
        for key in islice(reversed(list(_USAGE_KEY.finditer(self._bytes))), MAX_USAGE_KEYS_TRIED):
            if members := load_object(b"{" + self._bytes[key.end() :]):
                return members
        return {}
