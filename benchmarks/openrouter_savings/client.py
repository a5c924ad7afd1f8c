"""Send requests through the proxy, under the cap, and keep a record of each."""

import asyncio
import json
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import aiohttp

from benchmarks.openrouter_savings.answers import Answer, read_answer
from benchmarks.openrouter_savings.cap import Cap
from benchmarks.openrouter_savings.errors import RunError

TEMPLATE_TOKENS = 64
"""Room for what a server's chat template adds to a prompt."""

Message = Mapping[str, str]


@dataclass(frozen=True)
class Exchange:
    intent: str
    request: bytes
    status: int
    source: Literal["miss", "hit", "joined"]
    """`joined` is a hit on a call that was still under way."""
    body: bytes
    answer: Answer
    seconds: float
    inputs: tuple[str, ...] = ()
    """Of a request for embeddings."""
    inputs_reused: int = 0


@dataclass
class Client:
    http: aiohttp.ClientSession
    cap: Cap
    fields: Mapping[str, Any]
    """Sent in every body."""
    embedding_model: str
    on_exchange: Callable[[Exchange], None]
    intent: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    exchanges: list[Exchange] = field(default_factory=list)

    async def ask(
        self, messages: Sequence[Message], *, max_tokens: int, stream: bool = False, callers: int = 1
    ) -> str:
        """Send one request from each of `callers` at once, and return the text that the first got."""
        body = {**self.fields, "messages": messages, "max_tokens": max_tokens}
        if stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        exchanges = await self._pay_for("chat/completions", body, max_tokens, callers)
        return exchanges[0].answer.text

    async def embed(self, inputs: Sequence[str]) -> Exchange:
        body = {**self.fields, "model": self.embedding_model, "input": inputs}
        return (await self._pay_for("embeddings", body, 0, 1))[0]

    async def _pay_for(
        self, route: str, body: Mapping[str, Any], max_tokens: int, callers: int
    ) -> list[Exchange]:
        request, inputs = json.dumps(body).encode(), tuple(body.get("input", ()))
        # No token is shorter than a byte. Each caller is reserved for: the cap does not count on the cache.
        reserved = self.cap.reserve(len(request) + TEMPLATE_TOKENS + max_tokens, callers)
        exchanges = await asyncio.gather(*(self._send(route, request, inputs) for _ in range(callers)))
        for exchange in exchanges:
            self._settle(reserved, exchange)
            self.exchanges.append(exchange)
            self.on_exchange(exchange)
        return exchanges

    def _settle(self, reserved_nano_usd: int, exchange: Exchange) -> None:
        answer = exchange.answer
        if exchange.source != "miss":
            self.cap.settle(reserved_nano_usd, 0, 0)
        elif answer.nano_usd is not None:
            self.cap.settle(reserved_nano_usd, answer.nano_usd, answer.tokens or 0)

    async def _send(self, route: str, request: bytes, inputs: tuple[str, ...]) -> Exchange:
        headers = {"Content-Type": "application/json", "X-Runic-Intent": self.intent, **self.headers}
        body = b""
        started = time.perf_counter()
        try:
            async with self.http.post(
                f"/api/v1/{route}", data=request, headers=headers, allow_redirects=False
            ) as response:
                with suppress(aiohttp.ClientPayloadError):  # A reply that broke upstream is still a miss.
                    async for chunk in response.content.iter_any():
                        body += chunk
        except aiohttp.ClientError as error:
            raise RunError(f"The proxy stopped answering: {error}") from error
        seconds = time.perf_counter() - started

        source: Literal["miss", "hit", "joined"] = "miss"
        if response.headers.get("X-Runic-Cache") == "hit":
            source = "joined" if response.headers.get("X-Runic-Coalesced") == "true" else "hit"
        answer = read_answer(body, streamed=response.content_type == "text/event-stream")
        reused = int(response.headers.get("X-Runic-Inputs-Reused", 0))
        return Exchange(self.intent, request, response.status, source, body, answer, seconds, inputs, reused)
