"""Requests and loads that prove what they were: a hit reaches no upstream, and a miss is stored."""

import asyncio
import io
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from benchmarks.throughput.bench import CONNECTIONS, Bench
from benchmarks.throughput.errors import check
from benchmarks.throughput.servers import Server
from benchmarks.throughput.traffic import PATH, PHRASE, Shape
from benchmarks.throughput.wrk import Burst, Load, drive
from storage.records import Outcome

MAX_MISSES_PER_BURST = 10**8


class Ledgered(NamedTuple):
    hits: int
    misses: int
    stored: int


async def summary(bench: Bench, server: Server, query: str = "", *, key: str | None = None) -> Any:
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    async with bench.client.get(f"{server.origin}/summary?{query}", headers=headers) as reply:
        check(reply.status == 200, f"/summary?{query} got {reply.status}")
        return await reply.json()


async def ledgered(bench: Bench, server: Server, since: Ledgered | None = None) -> Ledgered:
    if not server.has_ledger:
        return Ledgered(0, 0, 0)
    totals = await summary(bench, server, "by=outcome")
    stored = sum(group["misses"] for group in totals["groups"] if group["key"] == Outcome.STORED)
    hits, misses, stored_before = since or (0, 0, 0)
    return Ledgered(totals["hits"] - hits, totals["misses"] - misses, stored - stored_before)


async def ask(bench: Bench, server: Server, body: bytes) -> None:
    async with bench.client.post(server.origin + PATH, data=io.BytesIO(server.reword(body))) as reply:
        answer = await reply.read()
    check(
        reply.status == 200 and PHRASE.encode() in answer,
        f"{server.name} answered {reply.status}: {answer[:200].decode(errors='replace')}",
    )


async def together(jobs: Iterable[Coroutine[Any, Any, None]]) -> None:
    """The first failure stops the rest, which would otherwise run on into the next measure."""
    try:
        async with asyncio.TaskGroup() as group:
            for job in jobs:
                group.create_task(job)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def ask_each(
    bench: Bench, server: Server, shape: Shape, numbers: Iterable[int], connections: int = CONNECTIONS
) -> None:
    waiting = iter(numbers)

    async def caller() -> None:
        for number in waiting:
            await ask(bench, server, shape.body(number))

    await together(caller() for _ in range(connections))


@asynccontextmanager
async def storing(bench: Bench, server: Server, count: int) -> AsyncIterator[None]:
    """The block must make this many misses, and all must be stored."""
    before = await ledgered(bench, server)
    yield
    new = await ledgered(bench, server, before)
    check(new.stored == new.misses == count, f"{new.stored:,} answers were stored, of {count:,} new requests")


async def warm(bench: Bench, shape: Shape, *caches: Server) -> Load:
    """Have each cache store the same new entries, and give the load that hits them."""
    numbers = bench.new_numbers(bench.plan.hot_entries)
    for cache in caches:
        before = bench.upstream.calls
        # Runic makes an entry hot when it is first read. For a peer, a sample shows that it replays.
        for some in (numbers, numbers if cache.has_ledger else numbers[:CONNECTIONS]):
            await ask_each(bench, cache, shape, some)
            await cache.settle()
        calls = bench.upstream.calls - before
        check(
            calls == len(numbers),
            f"{cache.name} made {calls:,} upstream calls for {len(numbers):,} different requests",
        )
    return Load(shape, numbers)


async def hits(bench: Bench, server: Server, load: Load, *, misses_meanwhile: int = 0) -> Burst:
    calls_before, before = bench.upstream.calls, await ledgered(bench, server)
    burst = await drive(bench, server, load)
    calls = bench.upstream.calls - calls_before - misses_meanwhile
    check(calls == 0, f"hits were not hits: {server.name} made {calls:,} upstream calls")
    if server.has_ledger:
        new = await ledgered(bench, server, before)
        check(
            burst.answered <= new.hits <= burst.sent and new.misses == misses_meanwhile,
            f"the ledger has {new.hits:,} hits and {new.misses:,} misses for {burst.answered:,} answers",
        )
    return burst


async def misses(bench: Bench, server: Server) -> Burst:
    calls_before, before = bench.upstream.calls, await ledgered(bench, server)
    burst = await drive(bench, server, Load(Shape(), bench.new_numbers(MAX_MISSES_PER_BURST), cycle=False))
    calls = bench.upstream.calls - calls_before
    check(
        burst.answered <= calls <= burst.sent,
        f"misses were not misses: {server.name} made {calls:,} upstream calls for {burst.answered:,} answers",
    )
    if server.has_ledger:
        new = await ledgered(bench, server, before)
        check(
            new == (0, calls, calls),
            f"the ledger has {new.stored:,} stored misses and {new.hits:,} hits for {calls:,} upstream calls",
        )
    return burst
