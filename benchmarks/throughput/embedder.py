"""An upstream for embeddings. A text's vector is random, and the same every time."""

import base64
import contextlib
import random
import zlib
from array import array
from collections.abc import AsyncIterator

import orjson
from aiohttp import web

DIMENSIONS = 1536


def vector_of(text: str) -> "array[float]":
    chance = random.Random(zlib.crc32(text.encode()))
    return array("f", [(chance.random() - 0.5) / 10 for _ in range(DIMENSIONS)])


class Embedder:
    def __init__(self) -> None:
        self.origin = ""
        self.inputs = 0
        """How many it has been asked for, and would bill."""

    async def handle(self, request: web.BaseRequest) -> web.Response:
        asked = orjson.loads(await request.content.read())
        self.inputs += len(asked["input"])
        packed = asked.get("encoding_format") == "base64"
        data = [
            {
                "object": "embedding",
                "index": index,
                "embedding": base64.b64encode(v).decode() if packed else list(v),
            }
            for index, v in enumerate(map(vector_of, asked["input"]))
        ]
        tokens = sum(len(text.split()) for text in asked["input"])
        usage = {"prompt_tokens": tokens, "total_tokens": tokens, "cost": tokens * 2e-8}
        body = orjson.dumps({"object": "list", "model": asked["model"], "data": data, "usage": usage})
        return web.Response(body=body, content_type="application/json")


@contextlib.asynccontextmanager
async def embedding_upstream() -> AsyncIterator[Embedder]:
    embedder = Embedder()
    runner = web.ServerRunner(web.Server(embedder.handle))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        embedder.origin = f"http://127.0.0.1:{runner.addresses[0][1]}"
        yield embedder
    finally:
        await runner.cleanup()
