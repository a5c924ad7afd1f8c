"""Time to the first byte of a miss's body, at one connection."""

import asyncio
from contextlib import closing
from functools import partial
from statistics import median
from time import perf_counter

from benchmarks.throughput import checked
from benchmarks.throughput.bench import PATIENCE_S, Bench
from benchmarks.throughput.errors import check
from benchmarks.throughput.rounds import interleave, time_row
from benchmarks.throughput.rows import Row, Target, duration
from benchmarks.throughput.servers import RELAY, RUNIC, Server, bare_relay, runic
from benchmarks.throughput.traffic import API_KEY, PATH, Shape
from benchmarks.throughput.upstream import CONTENT_LENGTH

TARGET = Target("at most", 3)
REQUESTS_PER_TURN = 500
_HEAD = (
    f"POST {PATH} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {API_KEY}\r\n"
    "Content-Type: application/json\r\nContent-Length: %d\r\n\r\n"
).encode()


async def _median_wait_s(bench: Bench, server: Server) -> float:
    """On a plain socket: a client library's own time would be added to both sides, and flatter the ratio."""
    reader, writer = await asyncio.open_connection("127.0.0.1", int(server.origin.rpartition(":")[2]))
    waits = []
    with closing(writer):
        async with asyncio.timeout(PATIENCE_S):
            for number in bench.new_numbers(REQUESTS_PER_TURN):
                body = Shape().body(number)
                sent = perf_counter()
                writer.write(_HEAD % len(body) + body)
                head = await reader.readuntil(b"\r\n\r\n")
                await reader.readexactly(1)
                waits.append(perf_counter() - sent)
                check(head.startswith(b"HTTP/1.1 200"), f"{server.name} answered {head[9:12].decode()}")
                if length := CONTENT_LENGTH.search(head):
                    await reader.readexactly(int(length[1]) - 1)
                else:
                    await reader.readuntil(b"\r\n0\r\n\r\n")
    await server.settle()
    return median(waits)


async def measure(bench: Bench) -> list[Row]:
    async with (
        runic(bench) as proxy,
        bare_relay(bench) as relay,
        checked.storing(bench, proxy, bench.plan.rounds * REQUESTS_PER_TURN),
    ):
        turns = {server.name: partial(_median_wait_s, bench, server) for server in (relay, proxy)}
        waits = await interleave(bench, turns, duration, bench.plan.rounds)
    return [time_row("First byte of a miss, one connection", waits, RUNIC, RELAY, TARGET)]
