"""The Responses API."""

import re
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from proxy.dialects.dialect import Dialect
from proxy.dialects.jsontext import (
    Json,
    as_object,
    as_objects,
    as_text,
    index_of,
    join_surrogates,
    load_object,
    spans,
)
from proxy.dialects.names import is_reasoning
from proxy.dialects.parser import TOKEN_LIMIT_REASONS, Output, RequestTraits, ResponseParser, as_id
from proxy.dialects.renaming.passages import responses_places
from proxy.dialects.side_effects import items_offer_side_effects
from proxy.dialects.sse import DONE, parse_events

_TERMINAL_STATUS = {
    "response.completed": "completed",
    "response.done": "completed",
    "response.incomplete": "incomplete",
    "response.failed": "failed",
}
_UNFINISHED = ("queued", "in_progress", "searching", "generating", "interpreting", "calling", "incomplete")
_FORGOTTEN = re.compile(rb"(?i)previous_response_not_found|response[^\"]{0,300}(not found|has expired)")
_ENDINGS = ("response.completed", "response.done", "response.incomplete")
_PROGRESS = ("response.created", "response.queued", "response.in_progress", "keepalive", "ping")
_PLACE_FIELDS = ("output_index", "item_id", "content_index", "summary_index")


class ResponsesParser(ResponseParser):
    terminal_types = frozenset(_TERMINAL_STATUS)

    def __init__(self) -> None:
        super().__init__()
        self._unfinished = False

    def read_body(self, body: Json) -> None:
        self._read_response(body, "completed")
        self.complete &= isinstance(body.get("output"), list) and bool(body.get("status") or self.usage)

    def read_event(self, kind: str, event: Json) -> None:
        if "output_index" in event:
            # No event says that an item is the last, so the output has finished until another begins.
            self.finished = kind.endswith(".done") and not any(
                is_reasoning(as_object(part)) for part in (event, event.get("item"), event.get("part"))
            )
        if kind == "response.output_text.delta":
            self.outputs[0].text.add(event.get("delta"))
        elif kind == "response.output_item.done":
            item = as_object(event.get("item"))
            output = self.outputs["done"]
            self._read_item(item, index_of(event, len(output.calls), "output_index"), output)
        elif response := as_object(event.get("response")):
            self.note_id(response)
            self.note_error(response)
            self.note_usage(response, final=kind in _TERMINAL_STATUS)
            if kind in _TERMINAL_STATUS:
                self._read_response(response, _TERMINAL_STATUS[kind])

    def _read_response(self, response: Json, implied_status: str) -> None:
        status = response.get("status") or implied_status
        reason = as_text(as_object(response.get("incomplete_details")).get("reason"))
        self.error |= status == "failed"
        self.filtered = reason == "content_filter"
        self.cut = reason in TOKEN_LIMIT_REASONS
        if "incomplete" in (status, implied_status):
            self.complete = self.filtered or self.cut
        else:
            self.complete = status == "completed"
        # The output is told up to three times: as deltas, as finished items and here. The fullest counts.
        if items := as_objects(response.get("output")):
            self.outputs.clear()
            self._unfinished = False
            for position, item in enumerate(items):
                self._read_item(item, position, self.outputs[0])
        elif not self.outputs["done"].empty:
            self.outputs.pop(0, None)
        self.complete &= not self._unfinished or self.cut or self.filtered

    def _read_item(self, item: Json, position: float, output: Output) -> None:
        _read_output(item, position, output)
        # A finished image can keep the status "generating".
        if item.get("status") in _UNFINISHED and not item.get("result") and not is_reasoning(item):
            self._unfinished = True


def _read_output(item: Json, position: float, output: Output) -> None:
    kind = as_text(item.get("type")) or "message"
    if kind == "message":
        output.text.add(item.get("content"))
        for part in as_objects(item.get("content")):
            if part.get("type") in ("output_text", "text"):
                output.text.add(part.get("text"))
            elif part.get("type") == "refusal":
                output.other |= bool(as_text(part.get("refusal")).strip())
            elif part.get("type") in ("output_image", "output_audio"):
                output.other = True
    elif kind in ("function_call", "custom_tool_call"):
        output.add_call(position, item.get("name"), item.get("arguments"))
    elif kind.endswith("image_generation") or kind == "image_generation_call":
        output.other |= any(map(item.get, ("result", "imageUrl", "imageB64")))
    elif item.get("status") not in ("failed", *_UNFINISHED):
        # Of the rest, known or not, a call is output, whether the caller or the server is to run it.
        output.other |= (
            kind.startswith(("openrouter:", "compaction"))
            or kind.endswith(("_call", "_request"))
            or "call_id" in item
        )


def _read_traits(body: Json, traits: RequestTraits) -> RequestTraits:
    return replace(traits, side_effects=True) if items_offer_side_effects(body.get("input")) else traits


def forgotten_id(request_body: bytes, error_body: bytes) -> str | None:
    """Return the request's `previous_response_id`, if the error says that the upstream does not have it."""
    if not _FORGOTTEN.search(error_body):
        return None
    return as_id(as_object(load_object(request_body)).get("previous_response_id"))


def to_plain(body: bytes) -> bytes:
    """Cut the plain answer out of a stream's terminal event, byte for byte."""
    *earlier, (kind, ending, text) = _parse_events(body)
    if kind not in _ENDINGS or ending.keys() - {"type", "response", "sequence_number"}:
        raise ValueError("the last event is not just the finished response")
    output = as_objects(as_object(ending.get("response")).get("output"))
    pieces: defaultdict[str, list[str]] = defaultdict(list)
    items = 0
    for kind, event, _ in earlier:
        place = [event.get(field) for field in _PLACE_FIELDS]
        if kind.endswith(".delta"):
            pieces[repr((kind, place))].append(as_text(event.get("delta")))
        elif kind not in _PROGRESS and place.count(None) == len(place):
            raise ValueError(f"{kind} is about no part of the output")
        items += kind == "response.output_item.done"
    told = {join_surrogates("".join(parts)) for parts in pieces.values() if any(parts)}
    if len(output) < max(items, 1) or not told <= set(map(join_surrogates, _find_strings(output))):
        raise ValueError("the last event does not repeat all that was streamed")
    return [text[start:end] for location, start, end in spans(text) if location == ("response",)][-1]


def _parse_events(body: bytes) -> Iterator[tuple[str, Json, bytes]]:
    for event in parse_events(body):
        if event.data not in (DONE, b""):
            value = load_object(event.data)
            if value is None:
                raise ValueError("an event is unreadable")
            yield as_text(value.get("type")) or event.name.decode("latin-1"), value, event.data


def _find_strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _find_strings(item)


RESPONSES = Dialect(
    "responses",
    ResponsesParser,
    limit_fields=("max_output_tokens",),
    format_paths=(("text", "format"),),
    usage_locations=(("usage",), ("response", "usage")),
    to_plain=to_plain,
    places=responses_places,
    own_traits=_read_traits,
)
