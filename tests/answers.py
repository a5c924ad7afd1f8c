"""Made-up answers in the shape of each API."""

import json

TOKENS = 30
COST = 0.000123


def events(*payloads, named=False, done=True):
    frames = [
        (f"event: {payload['type']}\n" if named else "") + f"data: {json.dumps(payload)}\n\n"
        for payload in payloads
    ]
    return [frame.encode() for frame in frames] + [b"data: [DONE]\n\n"] * done


def usage(tokens=TOKENS, cost=COST):
    return {"prompt_tokens": tokens - 1, "completion_tokens": 1, "total_tokens": tokens, "cost": cost}


def _chat_head(kind):
    return {"id": "gen-1", "object": kind, "created": 1, "model": "acme/small", "system_fingerprint": None}


def _tool_call(text):
    arguments = json.dumps({"city": text})
    return {
        "index": 0,
        "id": "call_1",
        "type": "function",
        "function": {"name": "weather", "arguments": arguments},
    }


def chat(text="Hello.", *, finish="stop", tool=False, **numbers):
    message = {"role": "assistant"} | (
        {"content": None, "tool_calls": [_tool_call(text)]} if tool else {"content": text}
    )
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if tool else finish}
    return json.dumps(
        _chat_head("chat.completion") | {"choices": [choice], "usage": usage(**numbers)}
    ).encode()


def chat_stream(text="Hello.", *, finish="stop", tool=False, **numbers):
    """The frames: two deltas, the finish with the usage, and [DONE]."""

    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return _chat_head("chat.completion.chunk") | {"choices": [choice]}

    deltas = [{"role": "assistant", "content": text[:2]}, {"content": text[2:]}]
    if tool:
        call = _tool_call(text)
        rest = {"index": 0, "function": {"arguments": call["function"]["arguments"]}}
        call["function"]["arguments"] = ""
        deltas = [{"role": "assistant", "tool_calls": [call]}, {"tool_calls": [rest]}]
    return events(
        *map(chunk, deltas), chunk({}, "tool_calls" if tool else finish) | {"usage": usage(**numbers)}
    )


def _completions(text, stream, tool):
    body = _chat_head("text_completion") | {"choices": [{"index": 0, "text": text, "finish_reason": "stop"}]}
    body["usage"] = usage()
    return events(body) if stream else body


def _responses(text, stream, tool):
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "id": "m1", "role": "assistant", "status": "completed", "content": [part]}
    if tool:
        item = {"type": "function_call", "id": "f1", "call_id": "call_1"} | _tool_call(text)["function"]
    numbers = {"input_tokens": TOKENS - 1, "output_tokens": 1, "total_tokens": TOKENS, "cost": COST}
    body = {"id": "gen-1", "object": "response", "status": "completed", "output": [item], "usage": numbers}
    started = {
        "type": "response.created",
        "response": body | {"status": "in_progress", "output": [], "usage": None},
    }
    return events(started, {"type": "response.completed", "response": body}) if stream else body


def _messages(text, stream, tool):
    block, empty = {"type": "text", "text": text}, {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": text}
    if tool:
        empty = {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": {}}
        block = empty | {"input": {"city": text}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    stop = {"stop_reason": "tool_use" if tool else "end_turn", "stop_sequence": None}
    numbers = {"input_tokens": TOKENS - 11, "cache_read_input_tokens": 10, "output_tokens": 1, "cost": COST}
    body = {"id": "gen-1", "type": "message", "role": "assistant", "model": "acme/small"}
    if not stream:
        return body | stop | {"content": [block], "usage": numbers}
    return events(
        {
            "type": "message_start",
            "message": body | {"content": [], "usage": {"input_tokens": 0, "output_tokens": 0}},
        },
        {"type": "content_block_start", "index": 0, "content_block": empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": numbers},
        {"type": "message_stop"},
        named=True,
        done=False,
    )


def _embeddings(text, stream, tool):
    data = [{"object": "embedding", "index": 0, "embedding": [0.5, float(sum(text.encode()))]}]
    return {"object": "list", "model": "acme/small", "data": data, "usage": usage()}


def _rerank(text, stream, tool):
    return {"id": text, "results": [{"index": 0, "relevance_score": 0.5}], "usage": usage()}


ROUTES = {
    "chat/completions": lambda text, stream, tool: (chat_stream if stream else chat)(text, tool=tool),
    "completions": _completions,
    "responses": _responses,
    "messages": _messages,
    "embeddings": _embeddings,
    "rerank": _rerank,
}


def good(route, text, *, stream=False, tool=False):
    """A list of frames for a stream, else the body."""
    answer = ROUTES[route](text, stream, tool)
    return json.dumps(answer).encode() if isinstance(answer, dict) else answer
