"""What the relay asks of an API, whichever it is."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from proxy.dialects.jsontext import Json, Path, as_object, as_objects, as_text
from proxy.dialects.plain_reader import PlainReader
from proxy.dialects.request_body import parse_json
from proxy.dialects.sse import is_event_stream
from proxy.dialects.stream_reader import StreamReader
from proxy.dialects.tally import RequestTraits, Tally, Verdict
from proxy.dialects.zeroing import LiveZeroing, zero_plain, zero_stream

SIDE_EFFECT_TOOL_TYPES = frozenset(
    {
        "mcp",
        "code_interpreter",
        "openrouter:files",
        "openrouter:shell",
        "openrouter:bash",
        "openrouter:mcp",
        "openrouter:memory",
        "openrouter:browser_use",
        "openrouter:code_interpreter",
        "openrouter:text_editor",
        "openrouter:datetime",
    }
)
_ORDINARY = RequestTraits()
_JSON_FORMAT_TYPES = ("json_object", "json_schema")

Converter = Callable[[bytes], bytes]
"""Raises ValueError where something would be lost."""


class Reader(Protocol):
    """Follows one 200 answer. It never raises, and where the bytes were cut makes no difference."""

    @property
    def ended(self) -> bool:
        """A stream's terminal event has been seen."""

    def feed(self, chunk: bytes) -> int:
        """How many of all the bytes fed so far may go to the caller before the answer is committed."""

    def overflow(self) -> None:
        """The answer is past the entry limit: from now on read only its usage, in bounded memory."""

    def finish(self, asked: RequestTraits, *, limit_in_signature: bool) -> Verdict:
        """Judges what was fed. To be called once."""


def read_json_reply(tally: Tally, content_type: str) -> Reader:
    """The reader of a reply that is JSON, whole or as events."""
    return StreamReader(tally) if is_event_stream(content_type) else PlainReader(tally)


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
    read_reply: Callable[[Tally, str], Reader] = read_json_reply

    _telling_fields: frozenset[str] = field(init=False)

    def __post_init__(self) -> None:
        fields = {"tools", "mcp_servers", "background", *(path[0] for path in self.format_paths)}
        object.__setattr__(self, "_telling_fields", frozenset(fields))

    def traits(self, body: Json) -> RequestTraits:
        if self._telling_fields.isdisjoint(body):
            return _ORDINARY
        tools = as_objects(body.get("tools"))
        return RequestTraits(
            side_effects=bool(body.get("mcp_servers"))
            or body.get("background") is True
            or any(as_text(tool.get("type")) in SIDE_EFFECT_TOOL_TYPES for tool in tools),
            wants_json=any(_format_type(body, path) in _JSON_FORMAT_TYPES for path in self.format_paths),
        )

    def reader(self, content_type: str) -> Reader:
        return self.read_reply(self.tally(), content_type)

    def convert(self, body: bytes, content_type: str, *, to_stream: bool) -> bytes | None:
        """A stored answer in the other form, or None if it cannot be put in that form without loss."""
        converter = self.to_stream if to_stream else self.to_plain
        if converter is None or is_event_stream(content_type) == to_stream:
            return None
        try:
            return converter(body)
        except (ValueError, RecursionError):
            return None

    def zero_usage(self, body: bytes, content_type: str) -> bytes:
        return (
            zero_stream(body, self.event_usage_paths) if is_event_stream(content_type) else zero_plain(body)
        )

    def live_zeroing(self, content_type: str) -> LiveZeroing:
        return LiveZeroing(self.event_usage_paths, streamed=is_event_stream(content_type))


def _format_type(body: Json, path: tuple[str, ...]) -> object:
    for key in path:
        body = as_object(body.get(key))
    return body.get("type")
