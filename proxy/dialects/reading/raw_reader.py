"""Reads an answer that is bare audio or text, and holds back its last byte."""

import re

from proxy.dialects.jsontext import BOM
from proxy.dialects.tally import RequestTraits, Tally, Verdict
from proxy.limits import KIB

HEAD_BYTES = KIB
_WEB_PAGE = re.compile(rb"\s*<(?:!doctype html|html)", re.IGNORECASE)


class RawReader:
    __slots__ = ("_content_type", "_fed", "_head", "_tally")

    ended = finished = False

    def __init__(self, tally: Tally, content_type: str) -> None:
        self._tally = tally
        self._content_type = content_type
        self._head = b""
        self._fed = 0

    def feed(self, chunk: bytes) -> int:
        self._head += chunk[: HEAD_BYTES - len(self._head)]
        self._fed += len(chunk)
        return max(self._fed - 1, 0)

    def overflow(self) -> None:
        self._tally.forget()

    def finish(self, asked: RequestTraits, *, limit_in_signature: bool) -> Verdict:
        head = self._head.removeprefix(BOM)
        if not _WEB_PAGE.match(head):  # A gateway's or a captive portal's, under a 200.
            self._tally.read_raw(head, self._content_type, asked)
        return self._tally.verdict(asked, limit_in_signature, streamed=False)
