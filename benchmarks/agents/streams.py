"""A model's turn as each API sends it. Streams come in short pieces, which split the paths in them."""

import json
import uuid
from collections.abc import Iterator
from typing import Any, NamedTuple

Json = dict[str, Any]

_PIECE_CHARS = 7
_USAGE = {"input_tokens": 900, "output_tokens": 100}


class Turn(NamedTuple):
    """What the model says, and the tool that it then calls, if any."""

    text: str
    tool: str = ""
    arguments: Json = {}  # noqa: RUF012


def _id(kind: str) -> str:
    return f"{kind}_{uuid.uuid4().hex}"


def _pieces(text: str) -> list[str]:
    return [text[at : at + _PIECE_CHARS] for at in range(0, len(text), _PIECE_CHARS)]


def _completion(kind: str, choice: Json) -> Json:
    return {
        "id": "gen-1",
        "object": kind,
        "created": 1,
        "model": "scripted",
        "choices": [{"index": 0} | choice],
    }


def _chat_end(kind: str, turn: Turn, choice: Json) -> Json:
    usage = {"prompt_tokens": 900, "completion_tokens": 100, "total_tokens": 1000}
    return _completion(kind, choice | {"finish_reason": "tool_calls" if turn.tool else "stop"}) | {
        "usage": usage
    }


def _plain_chat(turn: Turn) -> Json:
    message: Json = {"role": "assistant", "content": turn.text}
    if turn.tool:
        function = {"name": turn.tool, "arguments": json.dumps(turn.arguments)}
        message["tool_calls"] = [{"id": _id("call"), "type": "function", "function": function}]
    return _chat_end("chat.completion", turn, {"message": message})


def _chat(turn: Turn) -> Iterator[Json]:
    deltas: list[Json] = [{"role": "assistant", "content": piece} for piece in _pieces(turn.text)]
    if turn.tool:
        calls: list[Json] = [
            {"id": _id("call"), "type": "function", "function": {"name": turn.tool, "arguments": ""}},
            *({"function": {"arguments": piece}} for piece in _pieces(json.dumps(turn.arguments))),
        ]
        deltas += [{"tool_calls": [{"index": 0} | call]} for call in calls]
    for delta in deltas:
        yield _completion("chat.completion.chunk", {"delta": delta, "finish_reason": None})
    yield _chat_end("chat.completion.chunk", turn, {"delta": {}})


def _block(index: int, empty: Json, kind: str, field: str, text: str) -> Iterator[Json]:
    yield {"type": "content_block_start", "index": index, "content_block": empty}
    for piece in _pieces(text):
        yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, field: piece}}
    yield {"type": "content_block_stop", "index": index}


def _messages(turn: Turn) -> Iterator[Json]:
    message = {"id": _id("msg"), "type": "message", "role": "assistant", "model": "scripted", "content": []}
    yield {"type": "message_start", "message": message | {"usage": _USAGE}}
    yield from _block(0, {"type": "text", "text": ""}, "text_delta", "text", turn.text)
    if turn.tool:
        call = {"type": "tool_use", "id": _id("toolu"), "name": turn.tool, "input": {}}
        yield from _block(1, call, "input_json_delta", "partial_json", json.dumps(turn.arguments))
    stop = {"stop_reason": "tool_use" if turn.tool else "end_turn", "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": _USAGE}
    yield {"type": "message_stop"}


def _item(index: int, item: Json, empty: Json, kind: str, text: str) -> Iterator[Json]:
    place = {"output_index": index, "item_id": item["id"], "content_index": 0}
    yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
    for piece in _pieces(text):
        yield {"type": f"response.{kind}.delta", "delta": piece} | place
    yield {"type": "response.output_item.done", "output_index": index, "item": item}


def _responses(turn: Turn) -> Iterator[Json]:
    response = {"id": _id("resp"), "object": "response", "model": "scripted"}
    yield {"type": "response.created", "response": response | {"status": "in_progress", "output": []}}
    content = [{"type": "output_text", "text": turn.text, "annotations": []}]
    output: list[Json] = [{"type": "message", "id": _id("msg"), "role": "assistant", "content": content}]
    yield from _item(0, output[0], {"content": []}, "output_text", turn.text)
    if turn.tool:
        arguments = json.dumps(turn.arguments)
        call = {"id": _id("fc"), "call_id": _id("call"), "name": turn.tool, "arguments": arguments}
        output.append({"type": "function_call"} | call)
        yield from _item(1, output[1], {"arguments": ""}, "function_call_arguments", arguments)
    end = {"status": "completed", "output": output, "usage": _USAGE | {"total_tokens": 1000}}
    yield {"type": "response.completed", "response": response | end}


def plain(route: str, turn: Turn) -> Json:
    """No program here asks the Messages API for a plain answer."""
    return _plain_chat(turn) if route == "chat/completions" else [*_responses(turn)][-1]["response"]


def stream(route: str, turn: Turn) -> str:
    if route == "chat/completions":
        return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in _chat(turn)) + "data: [DONE]\n\n"
    events = _messages(turn) if route == "messages" else _responses(turn)
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
