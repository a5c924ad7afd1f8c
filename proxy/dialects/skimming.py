"""Picks a few members out of a JSON object or a form of any size as it passes, without keeping the rest."""

import re

from multipart import (  # type: ignore[import-untyped]
    MultipartError,
    MultipartSegment,
    PushMultipartParser,
    parse_options_header,
)

from proxy.dialects.jsontext import BOM, Json, load_object
from proxy.dialects.request_body import MAX_FORM_FIELDS
from proxy.limits import KIB

MAX_MEMBER_BYTES = 16 * KIB
MAX_STEPS = 200_000
"""Far more than real bodies take. Past it nothing more is found, so that no body holds up other callers."""
_PADDING = BOM + b" \t\r\n"

_IN_STRING = rb'(?:[^"\\]++|\\.)*+'
_STRING_REST = re.compile(_IN_STRING, re.DOTALL)
_TO_TOP_MARK = re.compile(rb'[^"{}\[\],]*+')


def _whole_values(depth: int) -> bytes:
    """A pattern for a run of values that nest no deeper, so that many small ones take one step."""
    nested = rb"|[{\[]%b[}\]]" % _whole_values(depth - 1) if depth else b""
    return rb'(?:[^"{}\[\]]++|"%b"%b)*+' % (_IN_STRING, nested)


_TO_NESTED_MARK = re.compile(_whole_values(6), re.DOTALL)


def _skip(pattern: re.Pattern[bytes], text: bytes, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at


class Skimmer:
    """Finds the top-level members with these names. One that is longer than the limit is passed over."""

    def __init__(self, *names: str) -> None:
        self.members: Json = {}
        self.ended = False
        """The object has closed."""
        self._starts = tuple(f'"{name}"'.encode() for name in names)
        self._stopped = False
        self._steps = 0
        self._depth = 0
        self._in_string = False
        self._escape = b""
        self._member = bytearray()

    def feed(self, chunk: bytes) -> None:
        if self._stopped:
            return
        text, at = self._escape + chunk, 0
        if self._depth == 0:
            text = text.lstrip(_PADDING)
            if not text.startswith(b"{"):
                self._stopped = bool(text)
                return
            self._depth = at = 1
        kept_to = at
        while (at := self._next_mark(text, at)) < len(text) and text[at] != ord("\\"):
            self._steps += 1
            if self._steps > MAX_STEPS:
                self._stopped = True
                return
            mark = text[at : at + 1]
            if mark == b'"':
                self._in_string = not self._in_string
            elif mark in b"{[":
                self._depth += 1
            elif self._depth > 1:
                self._depth -= 1
            else:
                self._keep(text, kept_to, at)
                self._end_member()
                kept_to = at + 1
                if mark != b",":
                    self.ended = self._stopped = True
                    return
            at += 1
        self._keep(text, kept_to, at)
        self._escape = text[at:]

    def _next_mark(self, text: bytes, at: int) -> int:
        """Where the structure next changes, or a backslash waits for the rest of its escape."""
        if self._in_string:
            plain = (
                text.find(b'"', at) < 0 and text.find(b"\\", at) < 0
            )  # Far quicker over an image's base64.
            return len(text) if plain else _skip(_STRING_REST, text, at)
        return _skip(_TO_TOP_MARK if self._depth == 1 else _TO_NESTED_MARK, text, at)

    def _keep(self, text: bytes, start: int, end: int) -> None:
        room = MAX_MEMBER_BYTES + 1 - len(self._member)
        self._member += text[start : min(end, start + room)]

    def _end_member(self) -> None:
        member, self._member = self._member, bytearray()
        if len(member) <= MAX_MEMBER_BYTES and member.lstrip().startswith(self._starts):
            self.members |= load_object(b"{" + member + b"}") or {}


def boundary_of(content_type: str) -> bytes:
    """What separates the parts of a form. Empty if the body is no form."""
    return str(parse_options_header(content_type)[1].get("boundary", "")).encode(errors="surrogateescape")


class FormSkimmer:
    """Finds the fields with these names, as far as the form can be read."""

    def __init__(self, boundary: bytes, *names: str) -> None:
        self.members: Json = {}
        self._names = names
        self._parser = PushMultipartParser(boundary, max_segment_count=MAX_FORM_FIELDS)
        self._stopped = False
        self._name: str | None = None
        self._value = bytearray()

    def feed(self, chunk: bytes) -> None:
        if self._stopped:
            return
        try:
            for piece in self._parser.parse(chunk):
                if isinstance(piece, MultipartSegment):
                    self._name, self._value = piece.name, bytearray()
                elif piece:
                    self._value += piece[: MAX_MEMBER_BYTES - len(self._value)]
                elif self._name and self._name in self._names:
                    self.members[self._name] = self._value.decode(errors="replace")
        except MultipartError:
            self._stopped = True
