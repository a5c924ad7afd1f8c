"""What the relay asks of an API, whichever it is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from proxy.dialects.jsontext import Json, Path, as_object, load_object
from proxy.dialects.reading.plain_reader import PlainReader
from proxy.dialects.reading.raw_reader import RawReader
from proxy.dialects.reading.reader import Reader, ShapeReader
from proxy.dialects.reading.stream_reader import StreamReader
from proxy.dialects.renaming.answer import renamed
from proxy.dialects.renaming.passages import Places, nowhere
from proxy.dialects.request_body import parse_json
from proxy.dialects.shape import Shape, shape_of
from proxy.dialects.side_effects import SIDE_EFFECT_FIELDS, has_side_effects
from proxy.dialects.tally import RequestTraits, Tally
from proxy.dialects.zeroing import LiveZeroing, zero_usage

_ORDINARY = {stream: RequestTraits(stream=stream) for stream in (False, True, None)}
_JSON_FORMAT_TYPES = ("json_object", "json_schema")

Converter = Callable[[bytes], bytes]
"""Raises ValueError where something would be lost."""


@dataclass(frozen=True, slots=True)
class Dialect:
    """One API: how its requests are parsed, and how its answers are read, judged and converted."""

    route: str
    tally: type[Tally]
    limit_fields: tuple[str, ...] = ()
    """The top-level request fields that set a token limit."""
    format_paths: tuple[tuple[str, ...], ...] = ()
    """Where a request can name the format of its output."""
    event_usage_paths: frozenset[Path] = frozenset({(b"usage",)})
    to_plain: Converter | None = None
    to_stream: Converter | None = None
    parse: Callable[[bytes, str], Json] = parse_json
    """From a request's body and Content-Type to its fields."""
    own_traits: Callable[[Json, RequestTraits], RequestTraits] | None = None
    """Amends the traits that all APIs' requests have."""
    places: Places = nowhere
    """Where its answers hold text and tool arguments."""
    media: bool = False
    """Callers repeat its requests to get variations, so it is cached only on request."""

    _telling_fields: frozenset[str] = field(init=False)

    def __post_init__(self) -> None:
        fields = SIDE_EFFECT_FIELDS | {path[0] for path in self.format_paths}
        object.__setattr__(self, "_telling_fields", fields)

    def traits(self, body: Json) -> RequestTraits:
        stream = body.get("stream")
        traits = _ORDINARY[bool(stream) if stream is None or isinstance(stream, bool) else None]
        if not self._telling_fields.isdisjoint(body):
            wants_json = any(_format_type(body, path) in _JSON_FORMAT_TYPES for path in self.format_paths)
            traits = RequestTraits(has_side_effects(body), wants_json, traits.stream)
        return self.own_traits(body, traits) if self.own_traits else traits

    def reader(self, content_type: str) -> Reader:
        return Reader(partial(self._shape_reader, content_type), content_type)

    def _shape_reader(self, content_type: str, shape: Shape) -> ShapeReader:
        tally = self.tally()
        if shape is Shape.STREAM:
            return StreamReader(tally)
        return (
            RawReader(tally, content_type) if shape is Shape.RAW and tally.reads_raw else PlainReader(tally)
        )

    def convert(
        self, body: bytes, content_type: str, *, to_stream: bool, lossy: bool = False
    ) -> bytes | None:
        """A stored answer in the other form, or None if it cannot be put in that form without loss.

        A plain answer always has usage, so a stream without any gives one only if `lossy`.
        """
        converter = self.to_stream if to_stream else self.to_plain
        if converter is None or (shape_of(body, content_type) is Shape.STREAM) == to_stream:
            return None
        try:
            converted = converter(body)
        except (ValueError, RecursionError):
            return None
        return converted if to_stream or lossy or as_object(load_object(converted)).get("usage") else None

    def rename(self, body: bytes, content_type: str, mapping: Mapping[str, str]) -> bytes | None:
        """A stored answer with other names, or None if it cannot be rewritten whole.

        `mapping` leads from every stored name, changed or not, to this request's.
        """
        if all(stored == new for stored, new in mapping.items()):
            return body
        if self.media:
            return None  # A picture may show a name, and a voice say it.
        try:
            return renamed(body, mapping, self.places, streamed=shape_of(body, content_type) is Shape.STREAM)
        except (ValueError, RecursionError):
            return None

    def zero_usage(self, body: bytes, content_type: str) -> bytes:
        return zero_usage(body, content_type, self.event_usage_paths)

    def live_zeroing(self, content_type: str) -> LiveZeroing:
        return LiveZeroing(self.event_usage_paths, content_type)


def _format_type(body: Json, path: tuple[str, ...]) -> object:
    for key in path:
        body = as_object(body.get(key))
    return body.get("type")
