"""What a reply's body really is. Its first bytes say, since a Content-Type can be wrong."""

import re
from enum import Enum, auto

from proxy.dialects.jsontext import BOM
from proxy.dialects.sse import is_event_stream

_PADDING = BOM + b" \t\r\n"
_START = re.compile(rb'(\{[\s"}])|data:|event:|id:|retry:|:[\r\n ]|:[ -~]{5}')
_TELLING_BYTES = 6
_HEAD = re.compile(b"[%b]*+(.{0,%d})" % (_PADDING, _TELLING_BYTES), re.DOTALL)


class Shape(Enum):
    JSON = auto()
    STREAM = auto()
    RAW = auto()
    """Audio, bare text, or rubbish."""


def labelled(content_type: str) -> Shape:
    """The shape of a body whose own bytes do not tell."""
    return Shape.STREAM if is_event_stream(content_type) else Shape.RAW


class Sniffer:
    """Finds the shape of a body as it arrives."""

    __slots__ = ("_head", "_label")

    def __init__(self, content_type: str) -> None:
        self._label = content_type
        self._head = b""

    def feed(self, chunk: bytes) -> Shape | None:
        """None until enough has come."""
        if self._head:
            self._head += chunk[: _TELLING_BYTES - len(self._head)]
        elif solid := _HEAD.match(chunk):
            self._head = solid[1]
        if start := _START.match(self._head):
            return Shape.JSON if start[1] else Shape.STREAM
        return labelled(self._label) if len(self._head) == _TELLING_BYTES else None


def shape_of(body: bytes, content_type: str) -> Shape:
    return Sniffer(content_type).feed(body) or labelled(content_type)
