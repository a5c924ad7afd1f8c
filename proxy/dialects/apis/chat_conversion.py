"""Converts a chat answer between its plain and streamed forms. Raises ValueError rather than lose anything.

Each field of a chunk has a rule for folding its pieces into one value. A field with no rule stops it.
"""

import json
from collections.abc import Callable, Mapping
from decimal import Decimal
from io import StringIO
from typing import Any, TypeVar

from proxy.dialects.jsontext import Json, as_text, load_exact, refuse
from proxy.dialects.sse import DONE, parse_events

T = TypeVar("T")
Rule = Callable[[Any, Any], Any]
"""Takes a field's value so far (None at first) and its next piece (never None), and returns its new value."""

_DOUBLE_DIGITS = 17
_ON_EVERY_CHUNK = ("id", "created", "model", "provider", "system_fingerprint", "service_tier")


def expect(value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise ValueError(f"not a {kind.__name__}")
    return value


def _load(text: bytes) -> Json:
    return expect(load_exact(text, parse_float=_parse_exact_float, parse_constant=refuse), dict)


def _dump(value: Json) -> bytes:
    # In escapes, two halves that have met are one character again, and no client sees U+2028 as a line end.
    return json.dumps(value, allow_nan=False, separators=(",", ":"), default=StringIO.getvalue).encode()


def _parse_exact_float(text: str) -> float:
    digits = text.lower().partition("e")[0].replace(".", "").strip("-0")
    number = float(text)
    if digits and (not number or (len(digits) > _DOUBLE_DIGITS and Decimal(text) != Decimal(number))):
        raise ValueError("a number is finer than a double")
    return number


def merge_fields(merged: Json | None, piece: object, rules: Mapping[str, Rule]) -> Json:
    merged = {} if merged is None else merged
    for key, value in expect(piece, dict).items():
        if value is None:
            merged.setdefault(key, None)
        elif key in rules:
            merged[key] = rules[key](merged.get(key), value)
        else:
            raise ValueError(f"no rule for {key}")
    return merged


def merge_nested(**rules: Rule) -> Rule:
    return lambda merged, piece: merge_fields(merged, piece, rules)


def keep_first(merged: object, piece: object) -> object:
    return piece if merged is None else merged


def keep_last(merged: object, piece: object) -> object:
    return merged if piece == "" and merged is not None else piece


def keep_same(merged: object, piece: object) -> object:
    """Fold a value that may be repeated or left blank, but not changed."""
    if merged not in (None, "") and piece not in (merged, ""):
        raise ValueError("two values for one field")
    return keep_last(merged, piece)


def join(merged: StringIO | None, piece: object) -> StringIO:
    merged = merged or StringIO(newline="")
    merged.write(expect(piece, str))
    return merged


def extend(merged: list[Any] | None, piece: object) -> list[Any]:
    merged = merged or []
    merged += expect(piece, list)
    return merged


_TEXT_OF_DETAIL = {"reasoning.text": "text", "reasoning.summary": "summary"}
_DETAIL_RULES = dict.fromkeys(("type", "index", "id", "format", "signature"), keep_same)


def _merge_reasoning(merged: list[Json] | None, pieces: object) -> list[Json]:
    merged = merged or []
    for piece in expect(pieces, list):
        field = _TEXT_OF_DETAIL.get(expect(expect(piece, dict).get("type"), str))
        if field is None:
            merged.append(piece)
            continue
        if not merged or not _continues_detail(merged[-1], piece, field):
            merged.append({})
        merge_fields(merged[-1], piece, _DETAIL_RULES | {field: join})
    return merged


def _continues_detail(detail: Json, piece: Json, field: str) -> bool:
    """Tell whether a streamed piece of `reasoning_details` extends this item, or starts the next."""
    # A signature closes the text that it signs.
    if detail.get("signature") and piece.get(field) and piece.get("signature") != detail["signature"]:
        return False
    return all(
        detail.get(key) in (None, "") or piece.get(key) in (None, "", detail[key]) for key in _DETAIL_RULES
    )


def _join_base64(merged: StringIO | None, piece: object) -> StringIO:
    if merged and piece and merged.tell():
        merged.seek(merged.tell() - 1)
        if merged.read() == "=":
            raise ValueError("decoders would stop at the padding between two pieces")
    return join(merged, piece)


def _merge_by_index(**rules: Rule) -> Rule:
    def group(merged: dict[int, Json] | None, pieces: object) -> dict[int, Json]:
        merged = merged or {}
        for piece in expect(pieces, list):
            index = expect(expect(piece, dict).get("index"), int)
            merged[index] = merge_fields(merged.get(index), piece, rules)
        return merged

    rules["index"] = keep_same
    return group


_FUNCTION = merge_nested(name=keep_same, arguments=join)
_DELTA = merge_nested(
    role=keep_same,
    name=keep_same,
    model=keep_same,
    content=join,
    refusal=join,
    reasoning=join,
    reasoning_content=join,
    reasoning_details=_merge_reasoning,
    tool_calls=_merge_by_index(
        id=keep_same, type=keep_same, function=_FUNCTION, custom=merge_nested(name=keep_same, input=join)
    ),
    function_call=_FUNCTION,
    annotations=extend,
    images=extend,
    audio=merge_nested(id=keep_same, expires_at=keep_last, data=_join_base64, transcript=join),
)
_CHUNK_RULES: dict[str, Rule] = {
    "id": keep_same,
    "object": keep_first,
    "created": keep_first,  # Some servers stamp each chunk anew.
    "model": keep_same,
    "provider": keep_same,
    "system_fingerprint": keep_same,
    "service_tier": keep_same,
    "usage": keep_last,
    "citations": keep_same,
    "openrouter_metadata": keep_same,
    "alignment": keep_same,
    "safeguard_results": keep_same,
    "timings": keep_last,  # llama.cpp
    "choices": _merge_by_index(
        delta=_DELTA,
        finish_reason=keep_last,
        native_finish_reason=keep_last,
        stop_reason=keep_same,  # vLLM
        logprobs=merge_nested(content=extend, refusal=extend),
    ),
}


def to_plain(body: bytes) -> bytes:
    answer: Json = {}
    done = False
    for event in parse_events(body):
        if event.data == DONE:
            done = True
        elif event.data:
            if done or event.name not in (b"", b"message"):
                raise ValueError("an event is not one of the answer's chunks")
            chunk = _load(event.data)
            chunk.pop("obfuscation", None)  # OpenAI's random padding, which hides a chunk's length.
            merge_fields(answer, chunk, _CHUNK_RULES)
    choices = (answer.get("choices") or {}).values()
    closed_whole = answer.get("usage") and all(choice.get("finish_reason") for choice in choices)
    if not choices or not (done or closed_whole):
        raise ValueError("not a whole answer")
    answer["object"] = "chat.completion"
    answer["choices"] = [_plain_choice(choice) for choice in _sort_by_index(answer["choices"])]
    answer.setdefault("system_fingerprint", None)  # OpenRouter's SDK requires the key.
    return _dump(answer)


def _plain_choice(choice: Json) -> Json:
    message: Json = {"role": None, "content": None} | (choice.pop("delta", None) or {})
    message["role"] = message["role"] or "assistant"
    if message.get("tool_calls") is not None:
        message["tool_calls"] = [_plain_call(call) for call in _sort_by_index(message["tool_calls"])]
    return {"index": 0, "logprobs": None, "finish_reason": None} | choice | {"message": message}


def _plain_call(call: Json) -> Json:
    if function := call.get("function"):
        function["arguments"] = function.get("arguments") or ""
        call["type"] = call.get("type") or "function"
    return call


def _sort_by_index(by_index: dict[int, Json]) -> list[Json]:
    return [by_index[index] for index in sorted(by_index)]


def to_stream(body: bytes) -> bytes:
    """Send each choice whole in one chunk, and then the endings and the usage."""
    answer = _load(body)
    answer["object"] = "chat.completion"
    choices = answer["choices"] = _add_indexes(answer.get("choices"))
    head = {key: answer[key] for key in _ON_EVERY_CHUNK if key in answer}
    head["object"] = "chat.completion.chunk"
    chunks = [head | {"choices": [_content_chunk_choice(choice)]} for choice in choices]
    endings = [_final_chunk_choice(choice) for choice in choices]
    chunks += [head | {"choices": [ending]} for ending in endings[:-1]]
    # As on OpenRouter, the usage chunk has a choice, for callers read choices[0] of every chunk.
    chunks.append(answer | head | {"choices": endings[-1:]})
    stream = b"".join(b"data: %b\n\n" % data for data in [*map(_dump, chunks), DONE])
    # A caller merges the stream by the same rules, so what they do not bring back would be lost.
    if not _contains_all(_load(to_plain(stream)), answer):
        raise ValueError("merging the stream would not give this answer")
    return stream


def _add_indexes(items: object) -> list[Json]:
    return [{"index": position} | expect(item, dict) for position, item in enumerate(expect(items, list))]


def _content_chunk_choice(choice: Json) -> Json:
    message = expect(choice.get("message"), dict)
    if message.get("tool_calls") is not None:
        message["tool_calls"] = _add_indexes(message["tool_calls"])
    return {
        "index": choice["index"],
        "delta": message,
        "logprobs": choice.get("logprobs"),
        "finish_reason": None,
    }


def _final_chunk_choice(choice: Json) -> Json:
    if not as_text(choice.get("finish_reason")):
        raise ValueError("a stream without a finish reason looks broken off")
    delta = {} if choice["message"].get("content") is None else {"content": ""}
    return {key: value for key, value in choice.items() if key not in ("message", "logprobs")} | {
        "delta": delta
    }


def _contains_all(merged: object, original: object) -> bool:
    """Tell whether all of the original is there. Merging adds keys that SDKs require."""
    if isinstance(original, dict) and isinstance(merged, dict):
        return all(_contains_all(merged.get(key), value) for key, value in original.items())
    if isinstance(original, list) and isinstance(merged, list):
        return len(merged) == len(original) and all(map(_contains_all, merged, original))
    return original is None or merged == original
