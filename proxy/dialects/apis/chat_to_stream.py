"""Tells a plain chat answer as a stream: each choice whole in one chunk, then the endings and the usage."""

from proxy.dialects.apis.chat_to_plain import to_plain
from proxy.dialects.apis.merging import dump_exact, expect, load_exact
from proxy.dialects.jsontext import Json, as_text
from proxy.dialects.sse import DONE

_ON_EVERY_CHUNK = ("id", "created", "model", "provider", "system_fingerprint", "service_tier")


def to_stream(body: bytes) -> bytes:
    answer = load_exact(body)
    answer["object"] = "chat.completion"
    choices = answer["choices"] = _numbered(answer.get("choices"))
    head = {key: answer[key] for key in _ON_EVERY_CHUNK if key in answer}
    head["object"] = "chat.completion.chunk"
    chunks = [head | {"choices": [_opening(choice)]} for choice in choices]
    endings = [_ending(choice) for choice in choices]
    chunks += [head | {"choices": [ending]} for ending in endings[:-1]]
    # As on OpenRouter, the usage chunk has a choice, for callers read choices[0] of every chunk.
    chunks.append(answer | head | {"choices": endings[-1:]})
    stream = b"".join(b"data: %b\n\n" % data for data in [*map(dump_exact, chunks), DONE])
    # A caller merges the stream by the same rules, so what they do not bring back would be lost.
    if not _holds(load_exact(to_plain(stream)), answer):
        raise ValueError("merging the stream would not give this answer")
    return stream


def _numbered(items: object) -> list[Json]:
    return [{"index": position} | expect(item, dict) for position, item in enumerate(expect(items, list))]


def _opening(choice: Json) -> Json:
    message = expect(choice.get("message"), dict)
    if message.get("tool_calls") is not None:
        message["tool_calls"] = _numbered(message["tool_calls"])
    return {
        "index": choice["index"],
        "delta": message,
        "logprobs": choice.get("logprobs"),
        "finish_reason": None,
    }


def _ending(choice: Json) -> Json:
    if not as_text(choice.get("finish_reason")):
        raise ValueError("a stream without a finish reason looks broken off")
    delta = {} if choice["message"].get("content") is None else {"content": ""}
    return {key: value for key, value in choice.items() if key not in ("message", "logprobs")} | {
        "delta": delta
    }


def _holds(merged: object, original: object) -> bool:
    """Whether all of the original is there. Merging adds keys that SDKs require."""
    if isinstance(original, dict) and isinstance(merged, dict):
        return all(_holds(merged.get(key), value) for key, value in original.items())
    if isinstance(original, list) and isinstance(merged, list):
        return len(merged) == len(original) and all(map(_holds, merged, original))
    return original is None or merged == original
