"""Asks a scripted model through a real proxy, in each API and form, and reads the answer as a client would.

An answer is a text and the arguments of one tool call. A stream has both in pieces of a few characters.
"""

import json
from dataclasses import dataclass

from tests.dialects.answers import chat_plain, chat_stream, payloads, plain, response, said, sse
from tests.upstream import STREAM

USAGE = {"input_tokens": 4, "output_tokens": 7}


def pieces(text):
    return [text[start : start + 3] for start in range(0, len(text), 3)]


class Chat:
    def request(self, setting, question, stream):
        turns = [{"role": "system", "content": setting}, {"role": "user", "content": question}]
        return "/v1/chat/completions", {"model": "m", "messages": turns, "stream": stream}

    def plain(self, text, arguments):
        call = {"id": "c", "type": "function", "function": {"name": "sh", "arguments": arguments}}
        return chat_plain({"content": text, "tool_calls": [call]})

    def stream(self, text, arguments):
        calls = [{"index": 0, "id": "c", "type": "function", "function": {"name": "sh", "arguments": ""}}]
        calls += [{"index": 0, "function": {"arguments": piece}} for piece in pieces(arguments)]
        return chat_stream(*({"content": p} for p in pieces(text)), *({"tool_calls": [c]} for c in calls))

    def read(self, value):
        message = value["choices"][0].get("message") or value["choices"][0]["delta"]
        calls = message.get("tool_calls", [])
        return message.get("content", ""), "".join(call["function"]["arguments"] for call in calls)


class Responses:
    def request(self, setting, question, stream):
        turns = [{"role": "developer", "content": setting}, {"role": "user", "content": question}]
        return "/v1/responses", {"model": "m", "input": turns, "stream": stream}

    def _whole(self, text, arguments):
        return response(said(text), {"type": "function_call", "call_id": "c", "arguments": arguments})

    def plain(self, text, arguments):
        return plain(self._whole(text, arguments))

    def stream(self, text, arguments):
        events = [
            {"type": f"response.{kind}.delta", "output_index": n, "delta": piece}
            for n, (kind, told) in enumerate([("output_text", text), ("function_call_arguments", arguments)])
            for piece in pieces(told)
        ]
        return sse(*events, {"type": "response.completed", "response": self._whole(text, arguments)})

    def read(self, value):
        if "output" in value:
            return value["output"][0]["content"][0]["text"], value["output"][1]["arguments"]
        return tuple(value["delta"] if value.get("output_index") == n else "" for n in (0, 1))


class Messages:
    def request(self, setting, question, stream):
        turns = [{"role": "user", "content": question}]
        return "/v1/messages", {"model": "m", "system": setting, "messages": turns, "stream": stream}

    def plain(self, text, arguments):
        blocks = [{"type": "text", "text": text}, {"type": "tool_use", "input": json.loads(arguments)}]
        return plain({"type": "message", "content": blocks, "stop_reason": "tool_use", "usage": USAGE})

    def stream(self, text, arguments):
        events = [{"type": "message_start", "message": {"content": [], "usage": USAGE}}]
        blocks = [
            ({"type": "text", "text": ""}, "text_delta", "text", text),
            ({"type": "tool_use", "input": {}}, "input_json_delta", "partial_json", arguments),
        ]
        for n, (block, kind, field, told) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": n, "content_block": block})
            deltas = ({"type": kind, field: piece} for piece in pieces(told))
            events += [{"type": "content_block_delta", "index": n, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": n})
        events.append({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": USAGE})
        return sse(*events, {"type": "message_stop"}, named=True)

    def read(self, value):
        if "content" in value:
            return value["content"][0]["text"], json.dumps(value["content"][1]["input"])
        return tuple(value.get("delta", {}).get(field, "") for field in ("text", "partial_json"))


class Gemini:
    def request(self, setting, question, stream):
        method = "streamGenerateContent?alt=sse" if stream else "generateContent"
        turns = [{"role": "user", "parts": [{"text": question}]}]
        return f"/via/gemini/v1beta/models/m:{method}", {
            "systemInstruction": {"parts": [{"text": setting}]},
            "contents": turns,
        }

    def _ending(self, text, arguments):
        parts = [{"text": text}, {"functionCall": {"name": "sh", "args": json.loads(arguments)}}]
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
        return {"candidates": [candidate], "usageMetadata": {"totalTokenCount": 11}}

    def plain(self, text, arguments):
        return plain(self._ending(text, arguments))

    def stream(self, text, arguments):
        events = ({"candidates": [{"content": {"parts": [{"text": piece}]}}]} for piece in pieces(text))
        return sse(*events, self._ending("", arguments))

    def read(self, value):
        words, *calls = value["candidates"][0]["content"]["parts"]
        return words["text"], "".join(json.dumps(call["functionCall"]["args"]) for call in calls)


@dataclass
class Form:
    api: Chat | Responses | Messages | Gemini
    stream: bool

    def __str__(self):
        return f"{type(self.api).__name__}-{'stream' if self.stream else 'plain'}"

    async def ask(self, proxy, upstream, setting, question, answer, **controls):
        """Return the reply and what it says. The model, if it is called, gives `answer`."""
        text, arguments = answer
        body = (self.api.stream if self.stream else self.api.plain)(text, json.dumps(arguments))
        upstream._unscripted = lambda *_: ([body], 200, STREAM if self.stream else {}, None)
        path, request = self.api.request(setting, question, self.stream)
        reply = await proxy.ask(request, path=path, **controls)
        assert reply.status == 200, reply.body
        told = [self.api.read(value) for value in (payloads(reply.body) if self.stream else [reply.json])]
        text, arguments = map("".join, zip(*told, strict=True))
        return reply, (text, json.loads(arguments))


FORMS = [Form(api(), stream) for api in (Chat, Responses, Messages, Gemini) for stream in (False, True)]
