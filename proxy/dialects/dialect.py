"""Describes one API: its paths, how its requests are parsed, and how its answers are read and converted."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import unquote

from msgspec.structs import replace

from proxy.dialects.jsontext import Json, Location, as_object, load_object
from proxy.dialects.parser import RequestTraits, ResponseParser
from proxy.dialects.reader import BodyFormat, Reader, format_of
from proxy.dialects.renaming.passages import Places, no_places
from proxy.dialects.request_body import parse_json
from proxy.dialects.schemas import follows_order, structure_of
from proxy.dialects.side_effects import SIDE_EFFECT_FIELDS, has_side_effects
from proxy.dialects.usage_rewriting import LiveZeroing

_DEFAULT_TRAITS = {
    (stream, same): RequestTraits(stream=stream, deterministic=same)
    for stream in (False, True, None)
    for same in (False, True)
}
PATH_PREFIX = r"(?P<prefix>(?:(?:v\d\w*|openai|anthropic|deployments/[^/]+)/)*)"
"""What vendors put before a route. Not just anything: a POST to `threads/ID/messages` is no model call."""

Converter = Callable[[bytes], bytes]
"""Raises ValueError where something would be lost."""


@dataclass(frozen=True, slots=True)
class Dialect:
    route: str
    """Its name in the ledger, and the default intent."""
    parser: type[ResponseParser]
    path_pattern: str = ""
    """How its paths end, if not in the route. The groups `model` and `stream` stand for those fields."""
    limit_fields: tuple[str, ...] = ()
    """The top-level request fields that hold a token limit."""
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
    places: Places = no_places
    """Where its answers hold text and tool arguments."""
    media: bool = False
    """Callers repeat its requests to get variations, so it is cached only on request."""

    _trait_fields: frozenset[str] = field(init=False)
    _paths: re.Pattern[str] = field(init=False)

    def __post_init__(self) -> None:
        fields = SIDE_EFFECT_FIELDS | {"functions", *(path[0] for path in self.format_paths)}
        object.__setattr__(self, "_trait_fields", fields)
        object.__setattr__(self, "_paths", re.compile(PATH_PREFIX + (self.path_pattern or self.route)))

    def match(self, path: str) -> re.Match[str] | None:
        """Match a path below an upstream's base URL."""
        return self._paths.fullmatch(path)

    def prefix_of(self, path: str) -> str:
        found = self.match(path) if path != self.route else None
        return found["prefix"] if found else ""

    def path_fields(self, path: str) -> Json:
        """Return the request's fields that this API puts in the path."""
        found = self.match(path) if self.path_pattern else None
        if found is None:
            return {}
        return {"model": unquote(found["model"]), "stream": bool(found.groupdict().get("stream"))}

    def traits(self, body: Json) -> RequestTraits:
        stream = body.get("stream")
        sampling = as_object(body.get("generationConfig") or body.get("generation_config") or body)
        deterministic = sampling.get("temperature") == 0 or sampling.get("seed") is not None
        traits = _DEFAULT_TRAITS[
            bool(stream) if stream is None or isinstance(stream, bool) else None, deterministic
        ]
        if not self._trait_fields.isdisjoint(body):
            structure = structure_of(body, [_object_at(body, path) for path in self.format_paths])
            traits = replace(traits, side_effects=has_side_effects(body), structure=structure)
        return self.own_traits(body, traits) if self.own_traits else traits

    def reader(self, content_type: str) -> Reader:
        return Reader(self.parser(), content_type)

    def follows_order(self, body: bytes, content_type: str, asked: RequestTraits) -> bool:
        """Tell whether a stored answer has its properties in the order that a request's schemas give."""
        reader = self.reader(content_type)
        reader.feed(body)
        reader.finish(RequestTraits(), limit_in_signature=True)
        values = [output.json_values() for output in reader.parser.outputs.values()]
        return follows_order(values, asked.structure.property_order)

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

    def zero_usage(self, body: bytes, content_type: str) -> bytes:
        return self.live_zeroing(content_type).finish(body)

    def live_zeroing(self, content_type: str) -> LiveZeroing:
        return LiveZeroing(self.usage_locations, content_type)


def _object_at(body: Json, path: tuple[str, ...]) -> Json:
    for key in path:
        body = as_object(body.get(key))
    return body
