"""What people and models wrote in a kept request or answer, apart from the JSON and the events around it."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Iterator

from proxy.dialects import DIALECTS
from proxy.dialects.jsontext import BOM, as_text, load_object
from proxy.dialects.sse import events, is_event_stream
from proxy.util.pacing import paced
from storage.records import Entry

_PROTOCOL_FIELDS = frozenset(
    """
    id item_id call_id tool_call_id tool_use_id object type role status model provider format media_type
    finish_reason native_finish_reason stop_reason service_tier system_fingerprint usage logprobs obfuscation
    signature thought_signature encrypted_content encrypted_index embedding b64_json partial_image_b64
    """.split()  # noqa: SIM905
)
_ARGUMENT_FIELDS = ("arguments", "partial_json")
_OWN_DATA_FIELDS = ("arguments", "input", "metadata")
"""An object under one of these is the caller's or the model's own, whatever its keys are called."""
_FILE_FIELDS = ("data", "file_data", "result", "audio", "input_audio")
_INDEX_FIELDS = ("index", "output_index", "content_index", "summary_index")
_DATA_URL = re.compile(r"data:[^,\s]{0,200};base64,")
_BASE64 = re.compile(r"[A-Za-z0-9+/_=-]{64}")

_Place = tuple[object, ...]


def is_binary(content_type: str) -> bool:
    return content_type.strip().lower().startswith(("audio/", "image/", "application/octet-stream"))


def _values(data: object) -> Iterator[str]:
    """Every string and number."""
    queue = deque([data])
    while queue:
        value = queue.popleft()
        if isinstance(value, dict | list):
            queue += value.values() if isinstance(value, dict) else value
        elif value is not None and not isinstance(value, bool):
            yield str(value)


def _json_values(text: str) -> Iterator[str]:
    try:
        return _values(json.loads(text))
    except (ValueError, RecursionError):
        return iter([text])


def _written(body: object) -> Iterator[tuple[_Place, str]]:
    """The texts in one of an API's objects, each with the keys and indices that lead to it."""
    queue: deque[tuple[_Place, str, object]] = deque([((), "", body)])
    while queue:
        place, field, value = queue.popleft()
        if isinstance(value, str):
            if not (_DATA_URL.match(value) or (field in _FILE_FIELDS and _BASE64.match(value))):
                yield (*place, field), value
        elif isinstance(value, list):
            queue += ((place, field, item) for item in value)
        elif isinstance(value, dict):
            inner = (*place, field, *[repr(value[name]) for name in _INDEX_FIELDS if name in value])
            for key, item in value.items():
                if key in _OWN_DATA_FIELDS and isinstance(item, dict):
                    yield from (((), text) for text in _values(item))
                elif item and key not in _PROTOCOL_FIELDS:
                    queue.append((inner, key, item))


def _whole(place: _Place, text: str) -> Iterator[str]:
    is_arguments = bool(place) and place[-1] in _ARGUMENT_FIELDS
    return _json_values(text) if is_arguments else iter([text])


def _body_texts(body: object) -> Iterator[str]:
    for place, text in _written(body):
        yield from _whole(place, text)


def _stream_texts(stream: bytes) -> Iterator[str]:
    pieces: defaultdict[_Place, list[str]] = defaultdict(list)
    for event in paced(events(stream)):
        body = load_object(event.data) or {}
        kind = as_text(body.get("type"))
        for place, text in _written(body):
            if "delta" in place or "choices" in place:
                pieces[kind, *place].append(text)
            else:
                yield from _whole(place, text)
    for place, parts in pieces.items():
        # A stream may split a character into its two UTF-16 halves.
        joined = "".join(parts).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        yield from _whole(place, joined)


def prompt_texts(entry: Entry) -> Iterator[str]:
    """Of params that name no model, as a caller's own do, every value counts."""
    params = load_object(entry.params_text or b"{}") or {}
    is_request = entry.labels.route in DIALECTS and not params.keys().isdisjoint(("model", "messages"))
    return _body_texts(params) if is_request else _values(params)


def answer_texts(entry: Entry) -> Iterator[str]:
    if is_event_stream(entry.content_type):
        return _stream_texts(entry.body)
    if is_binary(entry.content_type):
        return iter(())
    body = load_object(entry.body.removeprefix(BOM)) if entry.labels.route in DIALECTS else None
    return _json_values(entry.body.decode(errors="replace")) if body is None else _body_texts(body)
