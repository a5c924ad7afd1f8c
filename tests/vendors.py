"""One loopback server that answers as OpenAI, Anthropic and Gemini do: with tokens, and no dollars."""

import json

from tests.upstream import STREAM, FakeUpstream

KEYS = {"openai": "sk-proj-test", "anthropic": "sk-ant-api03-test", "gemini": "AQ.test"}
CHAT_USAGE = {
    "prompt_tokens": 1000,
    "completion_tokens": 200,
    "total_tokens": 1200,
    "prompt_tokens_details": {"cached_tokens": 400},
}
LIST_PRICES = {
    "openai": (600 * 0.15 + 400 * 0.075 + 200 * 0.60) / 10**6,  # gpt-4o-mini
    "anthropic": (100 * 1 + 1000 * 0.10 + 200 * 5) / 10**6,  # claude-haiku-4-5
    "gemini": (600 * 0.30 + 400 * 0.03 + 200 * 2.50) / 10**6,  # gemini-2.5-flash
}
"""Of one call, by hand from the published prices."""


def sse(*events, end=b"\n\n"):
    return [b"data: " + (e if isinstance(e, bytes) else json.dumps(e).encode()) + end for e in events]


def chat_events(text, *, usage):
    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "gpt-4o-mini"}
    chunks = [head | {"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": "stop"}]}]
    return sse(*chunks, *[head | {"choices": [], "usage": CHAT_USAGE}] * usage, b"[DONE]")


def _chat(asked, text):
    if asked.get("stream"):
        return chat_events(text, usage=asked.get("stream_options", {}).get("include_usage", False))
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return {"id": "c", "model": asked["model"], "choices": [choice], "usage": CHAT_USAGE}


def _message(asked, text):
    usage = {"input_tokens": 100, "cache_read_input_tokens": 1000, "output_tokens": 200}
    head = {"id": "m", "type": "message", "role": "assistant", "model": asked["model"]}
    return head | {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn", "usage": usage}


def generated(text):
    usage = {
        "promptTokenCount": 1000,
        "cachedContentTokenCount": 400,
        "candidatesTokenCount": 200,
        "totalTokenCount": 1200,
    }
    candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}
    return {"candidates": [candidate], "usageMetadata": usage}


_ANSWERS = {
    "/chat/completions": _chat,
    "/messages": _message,
    ":generateContent": lambda asked, text: generated(text),
    ":streamGenerateContent": lambda asked, text: sse(generated(text), end=b"\r\n\r\n"),
    ":batchEmbedContents": lambda asked, text: {"embeddings": [{"values": [0.5]}] * len(asked["requests"])},
}


class FakeVendors(FakeUpstream):
    """Each vendor's base URL is its name below the server's root."""

    @property
    def urls(self):
        return {name: f"{self.url.removesuffix('/api/v1')}/{name}" for name in KEYS}

    @property
    def flags(self):
        return ["--upstream", self.url, *(f"--upstream={name}={url}" for name, url in self.urls.items())]

    def _unscripted(self, request, call):
        for ending, answer in _ANSWERS.items():
            if request.path.endswith(ending) and not request.path.startswith("/api/v1/"):
                reply = answer(json.loads(call.body), f"Answer {len(self.calls)}")
                streamed = isinstance(reply, list)
                return (
                    reply if streamed else [json.dumps(reply).encode()],
                    200,
                    STREAM if streamed else {},
                    None,
                )
        return super()._unscripted(request, call)
