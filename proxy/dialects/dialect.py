"""Describes one API: its paths, how its requests are parsed, and how its answers are read and converted."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from proxy.dialects.jsontext import Json, Location, as_object, load_object
from proxy.dialects.parser import RequestTraits, ResponseParser
from proxy.dialects.reader import BodyFormat, Reader, format_of
from proxy.dialects.renaming.answer import Changes, rewritten
from proxy.dialects.renaming.passages import Places, nowhere
from proxy.dialects.request_body import parse_json
from proxy.dialects.side_effects import SIDE_EFFECT_FIELDS, has_side_effects
from proxy.dialects.zeroing import LiveZeroing

_ORDINARY = {stream: RequestTraits(stream=stream) for stream in (False, True, None)}
_JSON_FORMAT_TYPES = ("json_object", "json_schema")
_PATH_PREFIX = r"(?P<prefix>(?:(?:v\d\w*|openai|anthropic|deployments/[^/]+)/)*)"
"""What vendors put before a route. Not just anything: a POST to `threads/ID/messages` is no model call."""

Converter = Callable[[bytes], bytes]
"""Raises ValueError where something would be lost."""


@dataclass(frozen=True, slots=True)
class Dialect:
    route: str
    """Its name in the ledger, and how its paths end."""
    parser: type[ResponseParser]
    limit_fields: tuple[str, ...] = ()
    """The top-level request fields that set a token limit."""
    format_paths: tuple[tuple[str, ...], ...] = ()
    """Where a request can name the format of its output."""
    usage_locations: tuple[Location, ...] = (("usage",),)
    """Where a plain answer or an event can hold usage."""
    to_plain: Converter | None = None
    to_stream: Converter | None = None
    parse: Callable[[bytes, str], Json] = parse_json
    """Turns a request's body and Content-Type into its fields."""
    own_traits: Callable[[Json, RequestTraits], RequestTraits] | None = None
    """Amends the traits that all APIs' requests have."""
    places: Places = nowhere
    """Where its answers hold text and tool arguments."""
    media: bool = False
    """Callers repeat its requests to get variations, so it is cached only on request."""

    _telling_fields: frozenset[str] = field(init=False)
    _paths: re.Pattern[str] = field(init=False)

    def __post_init__(self) -> None:
        fields = SIDE_EFFECT_FIELDS | {path[0] for path in self.format_paths}
        object.__setattr__(self, "_telling_fields", fields)
        object.__setattr__(self, "_paths", re.compile(_PATH_PREFIX + re.escape(self.route)))

    def match(self, path: str) -> re.Match[str] | None:
        """Match a path below an upstream's base URL. The group `prefix` is what precedes the API's own."""
        return self._paths.fullmatch(path)

    @property
    def tally(self) -> type[ResponseParser]:
        return self.parser

    def traits(self, body: Json) -> RequestTraits:
        stream = body.get("stream")
        traits = _ORDINARY[bool(stream) if stream is None or isinstance(stream, bool) else None]
        if not self._telling_fields.isdisjoint(body):
            wants_json = any(_format_type(body, path) in _JSON_FORMAT_TYPES for path in self.format_paths)
            traits = RequestTraits(has_side_effects(body), wants_json, traits.stream)
        return self.own_traits(body, traits) if self.own_traits else traits

    def reader(self, content_type: str) -> Reader:
        return Reader(self.parser(), content_type)

    def convert(
        self, body: bytes, content_type: str, *, to_stream: bool, lossy: bool = False
    ) -> bytes | None:
        """Convert a stored answer to the other form. Return None if that would lose something.

        A plain answer always has usage, so a stream without any gives one only if `lossy`.
        """
        converter = self.to_stream if to_stream else self.to_plain
        if converter is None or (format_of(body, content_type) is BodyFormat.STREAM) == to_stream:
            return None
        try:
            converted = converter(body)
        except (ValueError, RecursionError):
            return None
        return converted if to_stream or lossy or as_object(load_object(converted)).get("usage") else None

    def rename(self, body: bytes, content_type: str, mapping: Mapping[str, str]) -> bytes | None:
        """Put other names in a stored answer. Return None if it cannot be rewritten whole.

        `mapping` leads from every stored name, changed or not, to this request's.
        """
        if all(stored == new for stored, new in mapping.items()):
            return body
        if self.media:
            return None  # A picture may show a name, and a voice say it.
        try:
            return rewritten(
                body,
                Changes(mapping),
                self.places,
                streamed=format_of(body, content_type) is BodyFormat.STREAM,
            )
        except (ValueError, RecursionError):
            return None

    def zero_usage(self, body: bytes, content_type: str) -> bytes:
        return self.live_zeroing(content_type).finish(body)

    def live_zeroing(self, content_type: str) -> LiveZeroing:
        return LiveZeroing(self.usage_locations, content_type)


def _format_type(body: Json, path: tuple[str, ...]) -> object:
    for key in path:
        body = as_object(body.get(key))
    return body.get("type")
