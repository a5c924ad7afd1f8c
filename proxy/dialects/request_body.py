"""Reads a request's body. Each parser raises ValueError, with a cause that is fit to show."""

import hashlib
import json
from collections import defaultdict

from multipart import (  # type: ignore[import-untyped]
    MultipartError,
    MultipartSegment,
    PushMultipartParser,
    parse_options_header,
)

from proxy.dialects.jsontext import Json
from proxy.dialects.value_count import has_more_values
from proxy.limits import MAX_JSON_VALUES

MAX_FORM_FIELDS = 1000
_KINDS = {list: "an array", str: "a string", bool: "a boolean", type(None): "null"}
_FLAGS = {"true": True, "false": False}


class TooManyValuesError(ValueError):
    """Built, the values of a body of `[[],[],…` would take thirty times its size."""

    def __init__(self) -> None:
        super().__init__(f"it holds more than {MAX_JSON_VALUES:,} JSON values")


class BadFormError(ValueError):
    """A multipart body that cannot be read."""


def parse_object(text: bytes) -> Json:
    """A JSON object. Not read with orjson, which rounds long integers and refuses half an emoji."""
    value = json.loads(text.decode(errors="surrogatepass").removeprefix("\ufeff"))
    if not isinstance(value, dict):
        raise ValueError(f"found {_KINDS.get(type(value), 'a number')} at position 0")
    return value


def parse_json(body: bytes, content_type: str = "") -> Json:
    """A body that is JSON, whatever its Content-Type says, and within the limit on values."""
    if has_more_values(body, MAX_JSON_VALUES):
        raise TooManyValuesError
    return parse_object(body)


def parse_json_or_form(body: bytes, content_type: str) -> Json:
    """JSON, or a form's fields: a file as the hash of its bytes, and a repeated field as a list."""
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
