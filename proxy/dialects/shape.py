"""Old names, until their users have moved."""

from proxy.dialects.reader import BodyFormat as Shape
from proxy.dialects.reader import _labelled as labelled
from proxy.dialects.reader import sniff

__all__ = ["Shape", "Sniffer", "labelled"]


class Sniffer:
    def __init__(self, content_type: str) -> None:
        self._label, self._head = content_type, b""

    def feed(self, chunk: bytes) -> Shape | None:
        self._head = (self._head + chunk).lstrip()
        return sniff(self._head, self._label)
