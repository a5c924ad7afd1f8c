"""Builds answers in each API's two forms, and feeds them to readers."""

import json

from proxy.dialects import DIALECTS, RequestTraits
from proxy.dialects.schemas import Structure

PLAIN = "application/json"
STREAM = "text/event-stream"
CHAT = "chat/completions"
USAGE = {"prompt_tokens": 5, "completion_tokens": 7, "total_tokens": 12, "cost": 0.00025}
MESSAGES_USAGE = {"input_tokens": 4, "output_tokens": 7, "cache_read_input_tokens": 1, "cost": 0.00025}
HEAD = {"id": "gen-1", "created": 1, "model": "acme/small"}


def plain(value):
    return json.dumps(value).encode()


def sse(*events, named=False):
    frames = []
    for event in events:
        name = f"event: {event['type']}\n" if named and isinstance(event, dict) else ""
        frames.append(f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n")
    return "".join(frames).encode()


def payloads(stream):
    return [json.loads(line[5:]) for line in stream.splitlines() if line.startswith(b"data: {")]


def chunk(delta=None, **choice):
    choice = {"index": 0, "delta": delta or {}, "finish_reason": None} | choice
    return HEAD | {"object": "chat.completion.chunk", "choices": [choice]}


def chat_stream(*deltas, finish="stop", **choice):
    ending = chunk(finish_reason=finish, **choice)
    return sse(*map(chunk, deltas), ending, ending | {"usage": USAGE}, "[DONE]")


def chat_plain(message, finish="stop", **choice):
    choice = {"index": 0, "message": {"role": "assistant"} | message, "finish_reason": finish} | choice
    return plain(HEAD | {"object": "chat.completion", "choices": [choice], "usage": USAGE})


def chat(message, finish="stop", **choice):
    return CHAT, chat_plain(message, finish, **choice), chat_stream(message, finish=finish, **choice)


def call(arguments, index=0):
    function = {"name": "look", "arguments": arguments}
    return {"index": index, "id": f"call_{index}", "type": "function", "function": function}


def completions(text, finish="stop"):
    def answer(text, finish):
        return HEAD | {"choices": [{"index": 0, "text": text, "finish_reason": finish}]}

    stream = sse(answer(text[:1], None), answer(text[1:], finish) | {"usage": USAGE}, "[DONE]")
    return "completions", plain(answer(text, finish) | {"usage": USAGE}), stream


def said(text):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}


def response(*items, status="completed", reason=None):
    details = reason and {"reason": reason}
    return HEAD | {
        "status": status,
        "error": None,
        "incomplete_details": details,
        "output": list(items),
        "usage": USAGE,
    }


def responses(*items, status="completed", reason=None):
    whole = response(*items, status=status, reason=reason)
    events = [{"type": "response.created", "response": response(status="in_progress") | {"usage": None}}]
    events += [
        {"type": "response.output_item.done", "output_index": n, "item": item} for n, item in enumerate(items)
    ]
    ending = status if status in ("failed", "incomplete") else "completed"
    return (
        "responses",
        plain(whole),
        sse(*events, {"type": f"response.{ending}", "response": whole}, "[DONE]"),
    )


def message_events(*blocks, stop="end_turn"):
    start = HEAD | {"content": [], "usage": MESSAGES_USAGE | {"output_tokens": 1, "cost": None}}
    events = [{"type": "message_start", "message": start}, {"type": "ping"}]
    for index, block in enumerate(blocks):
        deltas = []
        if block["type"] == "text":
            deltas = [{"type": "text_delta", "text": piece} for piece in block["text"].partition(" ")]
            block = block | {"text": ""}
        elif "input" in block:
            text = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
            deltas = [{"type": "input_json_delta", "partial_json": p} for p in ("", text[:3], text[3:])]
            block = block | {"input": {}}
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    usage = {"input_tokens": None, "output_tokens": 7, "cost": 0.00025}
    return [
        *events,
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]


def messages(*blocks, stop="end_turn"):
    whole = HEAD | {"type": "message", "content": list(blocks), "stop_reason": stop, "usage": MESSAGES_USAGE}
    return "messages", plain(whole), sse(*message_events(*blocks, stop=stop), named=True)


def text(words):
    return {"type": "text", "text": words}


def embeddings(*vectors):
    return "embeddings", plain(HEAD | {"data": [{"embedding": v} for v in vectors], "usage": USAGE}), None


def rerank(*scores):
    results = [{"index": n, "relevance_score": score} for n, score in enumerate(scores)]
    return "rerank", plain(HEAD | {"results": results, "usage": USAGE}), None


def forms(answer):
    route, *bodies = answer
    return [(route, kind, body) for kind, body in zip((PLAIN, STREAM), bodies, strict=True) if body]


GOOD = [
    form
    for answer in (
        chat({"content": "Héllo {there}", "tool_calls": [call('{"a": 1}')]}),
        completions("Hello"),
        responses(said("Hello")),
        messages(text("Hello there"), {"type": "tool_use", "input": {"a": 1}}),
        embeddings([0.5, -1]),
        rerank(0.9),
    )
    for form in forms(answer)
]


def pieces(body, size):
    return [body[start : start + size] for start in range(0, len(body), size)]


def read(route, kind, chunks, *, request=None, wants_json=False, limit_in_signature=False):
    reader = DIALECTS[route].reader(kind)
    fed = released = 0
    for piece in chunks:
        fed += len(piece)
        before, released = released, reader.feed(piece)
        assert before <= released <= fed
    asked = (
        RequestTraits(structure=Structure(wants_json)) if request is None else DIALECTS[route].traits(request)
    )
    return reader.finish(asked, limit_in_signature=limit_in_signature)


def judge(route, kind, body, **options):
    """The verdict, which must be the same whole, byte by byte, and with harmless bytes trailing."""
    verdict = read(route, kind, [body], **options)
    assert read(route, kind, pieces(body, 1), **options) == verdict
    assert read(route, kind, [body + (b"\n \n" if kind == PLAIN else b"\n\n: bye\n\n")], **options) == verdict
    return verdict
