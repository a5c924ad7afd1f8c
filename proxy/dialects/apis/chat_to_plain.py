"""Folds a chat stream into the plain answer. A field with no rule here makes it decline."""

from io import StringIO

from proxy.dialects.apis.merging import (
    Rule,
    dump_exact,
    expect,
    extend,
    first,
    join,
    last,
    load_exact,
    merge,
    nested,
    same,
)
from proxy.dialects.jsontext import Json
from proxy.dialects.sse import DONE, events

_TEXT_OF_DETAIL = {"reasoning.text": "text", "reasoning.summary": "summary"}
_DETAIL_RULES = dict.fromkeys(("type", "index", "id", "format", "signature"), same)


def _reasoning_details(merged: list[Json] | None, pieces: object) -> list[Json]:
    merged = merged or []
    for piece in expect(pieces, list):
        field = _TEXT_OF_DETAIL.get(expect(expect(piece, dict).get("type"), str))
        if field is None:
            merged.append(piece)
            continue
        if not merged or not _continues(merged[-1], piece, field):
            merged.append({})
        merge(merged[-1], piece, _DETAIL_RULES | {field: join})
    return merged


def _continues(detail: Json, piece: Json, field: str) -> bool:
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


def _by_index(**rules: Rule) -> Rule:
    def group(merged: dict[int, Json] | None, pieces: object) -> dict[int, Json]:
        merged = merged or {}
        for piece in expect(pieces, list):
            index = expect(expect(piece, dict).get("index"), int)
            merged[index] = merge(merged.get(index), piece, rules)
        return merged

    rules["index"] = same
    return group


_FUNCTION = nested(name=same, arguments=join)
_DELTA = nested(
    role=same,
    name=same,
    model=same,
    content=join,
    refusal=join,
    reasoning=join,
    reasoning_content=join,
    reasoning_details=_reasoning_details,
    tool_calls=_by_index(id=same, type=same, function=_FUNCTION, custom=nested(name=same, input=join)),
    function_call=_FUNCTION,
    annotations=extend,
    images=extend,
    audio=nested(id=same, expires_at=last, data=_join_base64, transcript=join),
)
_CHUNK_RULES: dict[str, Rule] = {
    "id": same,
    "object": first,
    "created": first,  # Some servers stamp each chunk anew.
    "model": same,
    "provider": same,
    "system_fingerprint": same,
    "service_tier": same,
    "usage": last,
    "citations": same,
    "openrouter_metadata": same,
    "alignment": same,
    "safeguard_results": same,
    "timings": last,  # llama.cpp
    "choices": _by_index(
        delta=_DELTA,
        finish_reason=last,
        native_finish_reason=last,
        stop_reason=same,  # vLLM
        logprobs=nested(content=extend, refusal=extend),
    ),
}


def to_plain(body: bytes) -> bytes:
    answer: Json = {}
    done = False
    for event in events(body):
        if event.data == DONE:
            done = True
        elif event.data:
            if done or event.name not in (b"", b"message"):
                raise ValueError("an event is not one of the answer's chunks")
            chunk = load_exact(event.data)
            chunk.pop("obfuscation", None)  # OpenAI's random padding, which hides a chunk's length.
            merge(answer, chunk, _CHUNK_RULES)
    choices = (answer.get("choices") or {}).values()
    closed_whole = answer.get("usage") and all(choice.get("finish_reason") for choice in choices)
    if not choices or not (done or closed_whole):
        raise ValueError("not a whole answer")
    answer["object"] = "chat.completion"
    answer["choices"] = [_plain_choice(choice) for choice in _in_order(answer["choices"])]
    answer.setdefault("system_fingerprint", None)  # OpenRouter's SDK requires the key.
    return dump_exact(answer)


def _plain_choice(choice: Json) -> Json:
    message: Json = {"role": None, "content": None} | (choice.pop("delta", None) or {})
    message["role"] = message["role"] or "assistant"
    if message.get("tool_calls") is not None:
        message["tool_calls"] = [_plain_call(call) for call in _in_order(message["tool_calls"])]
    return {"index": 0, "logprobs": None, "finish_reason": None} | choice | {"message": message}


def _plain_call(call: Json) -> Json:
    if function := call.get("function"):
        function["arguments"] = function.get("arguments") or ""
        call["type"] = call.get("type") or "function"
    return call


def _in_order(by_index: dict[int, Json]) -> list[Json]:
    return [by_index[index] for index in sorted(by_index)]
