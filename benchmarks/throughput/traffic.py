"""The requests and answers. They are made up, and the same in every run."""

import json
import random
from functools import cache
from typing import Any, NamedTuple

KB = 1000
MB = 1000 * KB
PATH = "/v1/chat/completions"
MODEL = "acme/small"
API_KEY = "sk-bench"
ANSWER_BYTES = 2 * KB
MESSAGE_BYTES = 1 * KB
NUMBER_MARK = "#" * 12
"""Stands where requests differ. `load.lua` fills it in as `Shape.body` does."""
PHRASE = "Certainly"
"""Every answer has it, however a server words the JSON around it."""

_USAGE = {"prompt_tokens": 500, "completion_tokens": 400, "total_tokens": 900, "cost": 0.000315}


def _json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def prose(size: int, seed: int = 0) -> str:
    """Random words, so that it compresses no better than real text."""
    return "".join(random.Random(seed).choices("eeettaaooiinnsshrdlcumwfgypb      ", k=size))


class Shape(NamedTuple):
    """A family of chat requests that differ in one number."""

    size: int = 2 * KB
    stream: bool = False

    def template(self) -> bytes:
        return _template(self)

    def body(self, number: int) -> bytes:
        return self.template().replace(NUMBER_MARK.encode(), b"%012d" % number, 1)


@cache
def _template(shape: Shape) -> bytes:
    """A conversation: a larger request has more messages, not longer ones."""
    question = {"role": "user", "content": f"Case {NUMBER_MARK}. "}
    turns = [
        {"role": ("assistant", "user")[turn % 2], "content": prose(MESSAGE_BYTES - 32, turn)}
        for turn in range(100)
    ]
    messages = [question, *(turns[turn % len(turns)] for turn in range(shape.size // MESSAGE_BYTES - 1))]
    request = {"model": MODEL, "stream": shape.stream, "temperature": 0, "messages": messages}
    question["content"] += prose(max(0, shape.size - len(_json(request))))
    return _json(request)


def _completion(kind: str, choice: dict[str, Any], **more: object) -> bytes:
    head = {"id": "gen-1", "object": kind, "created": 1, "model": MODEL}
    return _json(head | {"choices": [{"index": 0} | choice]} | more)


def plain_answer() -> bytes:
    def saying(text: str) -> bytes:
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return _completion("chat.completion", choice, usage=_USAGE)

    return saying(PHRASE + prose(ANSWER_BYTES - len(saying(PHRASE))))


def stream_events(size: int = ANSWER_BYTES) -> list[bytes]:
    """Events of a few words each, about `size` bytes in all. The last two end the answer."""

    def event(delta: dict[str, str], finish: str | None = None, **more: object) -> bytes:
        choice = {"delta": delta, "finish_reason": finish}
        return b"data: %s\n\n" % _completion("chat.completion.chunk", choice, **more)

    first = event({"role": "assistant", "content": PHRASE})
    end = [event({}, "stop", usage=_USAGE), b"data: [DONE]\n\n"]
    words = event({"content": prose(20)})
    return [first, *[words] * round((size - len(b"".join([first, *end]))) / len(words)), *end]
