"""A stand-in for a model. Its text, token counts, prices and delay are all made up."""

import asyncio
import json
import random
import re
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

DELAY_S = 0.05
BYTES_PER_TOKEN = 4
PROMPT_NANO_USD_PER_TOKEN = 150
COMPLETION_NANO_USD_PER_TOKEN = 600
EMBEDDING_NANO_USD_PER_TOKEN = 20
DIMENSIONS = 8


def simulated_usage(request: dict[str, Any]) -> dict[str, Any]:
    prompt = len(json.dumps(request["messages"])) // BYTES_PER_TOKEN
    completion = request["max_tokens"]
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
        "cost": (prompt * PROMPT_NANO_USD_PER_TOKEN + completion * COMPLETION_NANO_USD_PER_TOKEN) / 1e9,
    }


def reply(request: dict[str, Any], text: str, usage: dict[str, Any] | None) -> web.Response:
    """A chat completion in the form that the request asks for."""
    head = {"id": f"gen-{uuid.uuid4().hex}", "created": 0, "model": request["model"]}
    message = {"role": "assistant", "content": text}
    if not request.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return web.json_response({**head, "object": "chat.completion", "choices": [choice], "usage": usage})
    head["object"] = "chat.completion.chunk"
    chunks = [
        {**head, "choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage": usage},
    ]
    events = "".join(f"data: {data}\n\n" for data in (*map(json.dumps, chunks), "[DONE]"))
    return web.Response(text=events, content_type="text/event-stream")


async def simulate(request: web.Request) -> web.Response:
    body = await request.json()
    await asyncio.sleep(DELAY_S)
    # Like a real model, it never gives the same answer twice.
    text = f"Simulated answer {uuid.uuid4().hex}."
    if folder := re.search(r"Working directory: (\S+)", body["messages"][0]["content"]):
        text += f" Open {folder[1]}/cart.py next."
    return reply(body, text, simulated_usage(body))


async def embed(request: web.Request) -> web.Response:
    body = await request.json()
    await asyncio.sleep(DELAY_S)
    tokens = sum(map(len, body["input"])) // BYTES_PER_TOKEN
    usage = {
        "prompt_tokens": tokens,
        "total_tokens": tokens,
        "cost": tokens * EMBEDDING_NANO_USD_PER_TOKEN / 1e9,
    }
    data = [
        {"object": "embedding", "index": index, "embedding": [random.random() for _ in range(DIMENSIONS)]}
        for index in range(len(body["input"]))
    ]
    return web.json_response({"object": "list", "model": body["model"], "data": data, "usage": usage})


@asynccontextmanager
async def serving(handler: Handler = simulate, embedder: Handler | None = None) -> AsyncIterator[str]:
    """Serve chat completions, and embeddings if told how, on a free loopback port, and give the base URL."""
    app = web.Application()
    app.router.add_post("/v1/chat/completions", handler)
    if embedder:
        app.router.add_post("/v1/embeddings", embedder)
    runner = web.AppRunner(app)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        await runner.cleanup()
