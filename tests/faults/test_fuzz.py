"""Seeded requests, well and badly formed, against a live server: always an answer, and never a 500."""

import asyncio
import gzip
import json
import random
from collections import Counter

from proxy.admin.router import all_routes
from proxy.decision.controls import CONTROL_HEADERS
from tests import answers
from tests.client import KEY, question
from tests.faults.rig import assert_sound, sized
from tests.faults.wire import CHUNKED, LAST_CHUNK, calling, chunk, status_of

REQUESTS = sized(1500, 40_000)
OWN = all_routes()
METHODS = ["GET", "POST", "PUT", "DELETE", "HEAD", "OPTIONS", "PATCH"]
WORDS = [
    *["0", "1", "-1", "1e9", "99999999999999999999", "1.5", "NaN", "true", "all", "7d", "999999999999w"],
    *["0001-01-01T00:00%2B23:59"],
    *["9999-12-31T23:59-23:59", "off", "refresh", "only", "zero", "csv", "jsonl", "newest", "intent"],
    *["day", "hour", "outcome", "gzip"],
    *["deflate", "zstd", "%", "%00", "%ff", "%0d%0a", "%ed%a0%80", "..", "%2e%2e", "/*/*", "/~"],
    *["/messages/0", "'", '"', "\\", "{}", "[]", "#", "?", "&", ";"],
    *["", "\xff", "\xc2\xb2", "\xed\xa0\x80", "\xf0\x9f\x98\x80", "a" * 300, "9" * 5000, "f" * 64],
    *['{"a":1}', '{"a":"\\ud800"}', "max-age=0", "no-store", "http://localhost", "100-continue"],
]
HEADERS = [
    *CONTROL_HEADERS * 2,
    *["X-Runic-Other", "Cache-Control", "Content-Encoding", "Content-Type", "Accept", "Origin"],
    *["Connection", "Upgrade"],
    *["Expect", "X-Api-Key", "X-Forwarded-For", "X-OpenRouter-Cache", "X-Provider-API-Keys"],
    *["Anthropic-Beta", "Cookie"],
    *["Access-Control-Request-Method", "Access-Control-Request-Headers", "If-None-Match", "Range"],
]
FIELDS = [
    *["model", "models", "stream", "stream_options", "usage", "tools", "messages", "response_format"],
    *["text", "max_tokens", "n"],
    *["type", "background", "mcp_servers", "format", "intent", "params", "artifact", "tokensSpent"],
    *["costUsd"],
]
LEAVES = [
    None,
    True,
    False,
    0,
    -1,
    1.5,
    2**70,
    1e308,
    float("nan"),
    "",
    "a",
    "\ud800",
    "\0",
    "mcp",
    "é" * 200,
]


class Requests(random.Random):
    def word(self):
        return self.randbytes(4).decode("latin-1") if self.random() < 0.08 else self.choice(WORDS)

    def some(self, items, most=2):
        return self.choices(items, k=self.randint(0, most)) if items else []

    def value(self, depth=2):
        roll = self.random()
        if roll < 0.6 or not depth:
            return self.choice(LEAVES)
        members = {name: self.value(depth - 1) for name in self.some(FIELDS)}
        return members if roll < 0.8 else list(members.values())

    def target(self):
        roll, names = self.random(), ["a"]
        if roll < 0.45:
            method, path = "POST", self.choice(["/api/v1/", "/v1/", "/"]) + self.choice(list(answers.ROUTES))
        elif roll < 0.85:
            route = self.choice(OWN)
            start, has_tail, _ = route.path.partition("{")
            method, path, names = route.method, start + (has_tail and self.word()), list(route.parameters)
        else:
            method, path = self.choice(METHODS), self.choice(["/v1/", "/"]) + self.word()
        query = "&".join(f"{name}={self.word()}" for name in self.some(names))
        return self.choice(METHODS) if self.random() < 0.05 else method, path + (query and f"?{query}")

    def body(self, path):
        usual = question(str(self.randrange(20)))
        if path.startswith("/decisions"):
            stored = {"artifact": 1, "tokensSpent": 5} if "store" in path else {}
            usual = {"intent": "a", "params": {}} | stored
        odd = {name: self.value() for name in self.some([*FIELDS, *list(usual) * 3])}
        body = bytearray(json.dumps(usual | odd).encode())
        if self.random() < 0.15:
            at = self.randrange(len(body))
            body[at : at + self.randrange(3)] = self.randbytes(self.randrange(3))
        return bytes(body)

    def one(self):
        method, target = self.target()
        body = self.body(target) if method == "POST" or self.random() < 0.2 else b""
        host = self.word() if self.random() < 0.02 else "localhost"
        lines = [f"{method} {target} HTTP/1.{int(self.random() > 0.05)}", f"Host: {host}"]
        if self.random() < 0.85:
            lines.append(f"Authorization: Bearer {KEY}{self.word() if self.random() < 0.1 else ''}")
        lines += [f"{name}: {self.word()}" for name in self.some(HEADERS)]
        if self.random() < 0.1:
            lines.append("Content-Encoding: gzip")
            body = gzip.compress(body, mtime=0)[: self.choice([None, None, 20])]
        if self.random() < 0.1:
            lines.append(CHUNKED)
            body = (body and chunk(body)) + LAST_CHUNK
        else:
            lines.append(f"Content-Length: {len(body)}")
        return "\r\n".join([*lines, "", ""]).encode("latin-1") + body


async def final_status(origin, request):
    async with calling(origin, request) as (reader, _):
        try:
            while (status := await status_of(reader, 15)) == 100:
                pass
        except (TimeoutError, EOFError, ConnectionError) as error:
            return type(error).__name__
        return status


async def test_no_request_gets_a_500_or_hangs_or_puts_a_secret_in_the_log(start_server, store_path):
    server, numbers = await start_server(), iter(range(REQUESTS))
    statuses, faults = Counter(), []

    async def call():
        for number in numbers:
            request = Requests(number).one()
            status = await final_status(server.origin, request)
            statuses[status] += 1
            if status not in range(200, 500):
                faults.append(f"seed {number}: {status}: {request[:400]}")
            if len(faults) >= 20:
                return
            server.keep_log()

    await asyncio.gather(*(call() for _ in range(8)))
    print(f"{statuses.total()} requests: {dict(statuses)}")
    assert not faults, "\n".join(faults)
    assert min(statuses[200], statuses[400]) > REQUESTS // 10
    await server.settled()
    server.check_log()
    await assert_sound(store_path)
    assert not any(KEY.encode() in file.read_bytes() for file in store_path.parent.iterdir())
