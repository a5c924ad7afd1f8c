"""A Responses stream's terminal event holds the plain answer, which is handed on byte for byte."""

from collections import defaultdict
from collections.abc import Iterator

from proxy.dialects.jsontext import (
    Json,
    as_object,
    as_objects,
    as_text,
    load_object,
    object_spans,
    with_halves_joined,
)
from proxy.dialects.sse import DONE, events

_ENDINGS = ("response.completed", "response.done", "response.incomplete")
_PROGRESS = ("response.created", "response.queued", "response.in_progress", "keepalive", "ping")
_PLACE_FIELDS = ("output_index", "item_id", "content_index", "summary_index")


def to_plain(body: bytes) -> bytes:
    *earlier, (kind, ending, text) = _parsed(body)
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
    told = {with_halves_joined("".join(parts)) for parts in pieces.values() if any(parts)}
    if len(output) < max(items, 1) or not told <= set(map(with_halves_joined, _strings(output))):
        raise ValueError("the last event does not repeat all that was streamed")
    *_, (start, end) = object_spans(text, {(b"response",)})
    return text[start:end]


def _parsed(body: bytes) -> Iterator[tuple[str, Json, bytes]]:
    for event in events(body):
        if event.data not in (DONE, b""):
            value = load_object(event.data)
            if value is None:
                raise ValueError("an event is unreadable")
            yield as_text(value.get("type")) or event.name.decode("latin-1"), value, event.data


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
