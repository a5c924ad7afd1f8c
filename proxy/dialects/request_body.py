"""Reads a request's body. Each parser raises ValueError, with a cause that is fit to show."""

import hashlib
from collections import defaultdict

from multipart import (  # type: ignore[import-untyped]
    MultipartError,
    MultipartSegment,
    PushMultipartParser,
    parse_options_header,
)

from proxy.dialects.jsontext import MAX_MEMBER_BYTES, Json, has_more_values, load_exact
from proxy.limits import MAX_JSON_VALUES

MAX_FORM_FIELDS = 1000
_KINDS = {list: "an array", str: "a string", bool: "a boolean", type(None): "null"}
_FLAGS = {"true": True, "false": False}


class TooManyValuesError(ValueError):
    """A body with too many values to parse: `[[],[],…` would take thirty times its size in memory."""

    def __init__(self) -> None:
        super().__init__(f"it holds more than {MAX_JSON_VALUES:,} JSON values")


class BadFormError(ValueError):
    """A multipart body that cannot be read."""


def parse_object(text: bytes) -> Json:
    value = load_exact(text)
    if not isinstance(value, dict):
        raise ValueError(f"found {_KINDS.get(type(value), 'a number')} at position 0")
    return value


def parse_json(body: bytes, content_type: str = "") -> Json:
    """Parse a body as JSON, whatever its Content-Type says, within the limit on values."""
    if has_more_values(body, MAX_JSON_VALUES):
        raise TooManyValuesError
    return parse_object(body)


def parse_json_or_form(body: bytes, content_type: str) -> Json:
    """Parse JSON, or a form's fields: a file as the hash of its bytes, and a repeated field as a list."""
    kind, options = parse_options_header(content_type)
    if kind != "multipart/form-data":
        return parse_json(body)
    values: defaultdict[str, list[object]] = defaultdict(list)
    for segment, content in _segments(body, options.get("boundary", "")):
        values[segment.name or ""].append(_form_value(segment, content))
    return {name: given[0] if len(given) == 1 else given for name, given in values.items()}


def _segments(body: bytes, boundary: str) -> list[tuple[MultipartSegment, bytearray]]:
    segments = []
    try:
        with PushMultipartParser(boundary, max_segment_count=MAX_FORM_FIELDS) as parser:
            for piece in parser.parse(body):
                if isinstance(piece, MultipartSegment):
                    segments.append((piece, bytearray()))
                elif piece:
                    segments[-1][1].extend(piece)
    except MultipartError as error:
        raise BadFormError(str(error)) from None
    return segments


def _form_value(segment: MultipartSegment, content: bytearray) -> object:
    if segment.filename is not None:
        return {"sha256": hashlib.sha256(content).hexdigest()}
    text = content.decode(errors="surrogateescape")
    return _FLAGS.get(text.lower(), text) if segment.name == "stream" else text


def boundary_of(content_type: str) -> bytes:
    """Return the boundary between a form's parts, or nothing if the body is no form."""
    return str(parse_options_header(content_type)[1].get("boundary", "")).encode(errors="surrogateescape")


class FormSkimmer:
    """Picks the named fields out of a form of any size as it arrives, as far as it can be read."""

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
