"""Extracts the text that people and models wrote from a stored request or answer, for searching."""

import json
import re
import unicodedata
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import chain

from proxy.dialects.jsontext import BOM, Json, as_objects, as_text, join_surrogates, load_object
from proxy.dialects.sse import is_event_stream, parse_events
from proxy.util.offload import with_rests
from storage.records import Entry

ARTIFACT_ROUTE = "decisions"
MARKUP = "*_`~"
"""The characters of Markdown's emphasis, which a reader of the rendered text does not see or type."""

_PROTOCOL_FIELDS = frozenset(
    """
    id item_id call_id tool_call_id tool_use_id object type role status model provider format media_type
    finish_reason native_finish_reason stop_reason service_tier system_fingerprint usage logprobs obfuscation
    signature thought_signature encrypted_content encrypted_index embedding b64_json partial_image_b64
    thoughtSignature mimeType mime_type finishReason modelVersion responseId usageMetadata safetyRatings
    safetySettings searchEntryPoint
    """.split()  # noqa: SIM905
)
_ECHOED_FIELDS = frozenset(("instructions", "tools", "tool_choice", "text", "prompt", "metadata", "user"))
"""A reply of the Responses API repeats these from its request."""
_REQUEST_FIELDS = ("model", "messages", "contents", "content", "requests")
_ARGUMENT_FIELDS = ("arguments", "partial_json")
_OWN_DATA_FIELDS = ("arguments", "args", "input", "metadata", "functionResponse", "function_response")
"""An object under one of these is the caller's or the model's own, whatever its keys are called."""
_FILE_FIELDS = ("data", "file_data", "result", "audio", "input_audio")
_INDEX_FIELDS = ("index", "output_index", "content_index", "summary_index", "thought")
_PIECE_FIELDS = frozenset(("delta", "choices", "candidates"))
"""In a stream, a text under one of these is a piece of a longer one."""
_DATA_URL = re.compile(r"data:[^,\s]{0,200};base64,")
_BASE64 = re.compile(r"[A-Za-z0-9+/_=-]{64}")
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])++')

_UNTYPED = re.compile("[\u0300-\u036f\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]+")
"""Accents and invisible characters."""
_TYPED_AS = {"'": "‘’‚‛ʼ′", '"': "“”„‟«»「」", "-": "‐‒–—―−", "i": "ı", "o": "ø", "l": "ł", "d": "đ"}

_Path = tuple[object, ...]


def fold(text: str, *, keep_markup: bool = False) -> str:
    """Reduce text to what a plain keyboard types: no case, accents, curly quotes, wide forms or emphasis."""
    if text.isascii():
        text = text.lower()
    else:
        text = _UNTYPED.sub("", unicodedata.normalize("NFKD", text).casefold())
        text = unicodedata.normalize("NFC", text)
        for typed, variants in _TYPED_AS.items():
            for variant in variants:
                text = text.replace(variant, typed)
    for mark in "" if keep_markup else MARKUP:
        text = text.replace(mark, "")
    return " ".join(text.split())


def is_binary(content_type: str) -> bool:
    return content_type.strip().lower().startswith(("audio/", "image/", "application/octet-stream"))


def is_streamed(entry: Entry) -> bool:
    """Say whether the answer came in pieces: as server-sent events, or as Gemini's JSON array."""
    return is_event_stream(entry.content_type) or (
        entry.labels.route != ARTIFACT_ROUTE and entry.body[:64].lstrip().startswith(b"[")
    )


def answer_objects(entry: Entry) -> Iterator[Json]:
    """Yield the answer's JSON object, or each one of its stream."""
    body = entry.body.removeprefix(BOM)
    if is_event_stream(entry.content_type):
        return filter(None, (load_object(event.data) for event in with_rests(parse_events(body))))
    parsed = (load_object(b'{"body":%b}' % body) or {}).get("body")
    return iter(as_objects(parsed if isinstance(parsed, list) else [parsed]))


def leaf_values(data: object) -> Iterator[str]:
    """Yield every string and number in parsed JSON."""
    queue = deque([data])
    while queue:
        value = queue.popleft()
        if isinstance(value, dict | list):
            queue += value.values() if isinstance(value, dict) else value
        elif value is not None and not isinstance(value, bool):
            yield str(value)


def json_values(text: str) -> Iterator[str]:
    """Yield the strings and numbers in a JSON text, or the text itself if it is not JSON."""
    try:
        return leaf_values(json.loads(text))
    except (ValueError, RecursionError):
        return iter([text])


def _texts_with_paths(body: Json) -> Iterator[tuple[_Path, str]]:
    """Yield the texts in an API's object, each with the keys and indices that lead to it."""
    queue: deque[tuple[_Path, str, object]] = deque([((), "", body)])
    while queue:
        path, field, value = queue.popleft()
        if isinstance(value, str):
            if not (_DATA_URL.match(value) or (field in _FILE_FIELDS and _BASE64.match(value))):
                yield (*path, field), value
        elif isinstance(value, list):
            queue += ((path, field, item) for item in value)
        elif isinstance(value, dict):
            inner = (*path, field, *[repr(value[name]) for name in _INDEX_FIELDS if name in value])
            echoed = _ECHOED_FIELDS if field in ("", "response") and "output" in value else ()
            for key, item in value.items():
                if not item or key in _PROTOCOL_FIELDS or key in echoed:
                    continue
                if key in _OWN_DATA_FIELDS and isinstance(item, dict):
                    yield from (((), text) for text in leaf_values(item))
                else:
                    queue.append((inner, key, item))


def _decode_arguments(path: _Path, text: str) -> Iterator[str]:
    return json_values(text) if path and path[-1] in _ARGUMENT_FIELDS else iter([text])


def _texts(objects: Iterable[Json], *, streamed: bool = False) -> Iterator[str]:
    """Yield the texts in an API's objects, with the pieces of a stream joined."""
    pieces: defaultdict[_Path, list[str]] = defaultdict(list)
    for body in objects:
        for path, text in _texts_with_paths(body):
            if streamed and not _PIECE_FIELDS.isdisjoint(path):
                pieces[as_text(body.get("type")), *path].append(text)
            else:
                yield from _decode_arguments(path, text)
    for path, parts in pieces.items():
        yield from _decode_arguments(path, join_surrogates("".join(parts)))


def _with_unescaped(texts: Iterable[str]) -> Iterator[str]:
    """Add each text's unescaped form, since a tool's result is often JSON inside a string."""
    for text in texts:
        if "\\" in text and _ESCAPES.search(text):
            yield _ESCAPES.sub(lambda escapes: str(json.loads(f'"{escapes[0]}"')), text)
        yield text


def prompt_texts(entry: Entry) -> Iterator[str]:
    """Yield the request's texts. In params that are the caller's own JSON, every value counts."""
    params = load_object(entry.params_text or b"{}") or {}
    is_request = entry.labels.route != ARTIFACT_ROUTE and not params.keys().isdisjoint(_REQUEST_FIELDS)
    return _with_unescaped(_texts([params]) if is_request else leaf_values(params))


def answer_texts(entry: Entry) -> Iterator[str]:
    if is_binary(entry.content_type):
        return iter(())
    objects = iter(()) if entry.labels.route == ARTIFACT_ROUTE else answer_objects(entry)
    if (first := next(objects, None)) is None:
        return _with_unescaped(json_values(entry.body.decode(errors="replace")))
    return _with_unescaped(_texts(chain([first], objects), streamed=is_streamed(entry)))


def searchable_text(entry: Entry) -> str:
    """Return the folded texts of the prompt and the answer, one a line. It holds any phrase that matches."""
    return "\n".join(dict.fromkeys(map(fold, chain(prompt_texts(entry), answer_texts(entry)))))
