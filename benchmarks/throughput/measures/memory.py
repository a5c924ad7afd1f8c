"""Resident memory: idle, under live streams, over many hits, and while a large file is relayed."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace

from aiohttp import StreamReader, web

from benchmarks.throughput import checked
from benchmarks.throughput.bench import Bench
from benchmarks.throughput.errors import check
from benchmarks.throughput.footprint import Footprint, footprint
from benchmarks.throughput.rows import Row, Target, amount_row, size
from benchmarks.throughput.servers import Server, base_url, runic
from benchmarks.throughput.traffic import KB, MB, PATH, Shape, stream_events

IDLE = Target("under", 80, "MB")
STREAMS = Target("under", 300, "MB")
FLAT = Target("under", 10, "MB more")
STREAM_BYTES = 50 * KB
EVENTS_PER_WRITE = 10
_BLOCK = bytes(MB)


@contextlib.asynccontextmanager
async def _proxy_before(
    bench: Bench, handler: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]
) -> AsyncIterator[Server]:
    """A proxy whose upstream is this handler."""
    runner = web.ServerRunner(web.Server(handler, access_log=None), shutdown_timeout=1)
    await runner.setup()
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
        yield await stack.enter_async_context(
            runic(bench, upstream=f"http://127.0.0.1:{runner.addresses[0][1]}")
        )


def _flat_row(measure: str, used: Footprint) -> Row:
    figures = f"{size(used.before_bytes)} before, {size(used.peak_bytes)} at most"
    return amount_row(measure, figures, used.growth_bytes / MB, FLAT)


async def _idle_and_hits(bench: Bench) -> list[Row]:
    count = bench.plan.many_hits
    async with runic(bench) as proxy:
        await checked.ask_each(bench, proxy, Shape(), [*bench.new_numbers(1)] * 2, connections=1)
        idle = proxy.memory_bytes()
        load = await checked.warm(bench, Shape(), proxy)
        # Bounded caches fill first.
        await checked.hits(bench, proxy, replace(load, limit=count // 10))
        used = await footprint(proxy, checked.hits(bench, proxy, replace(load, limit=count)))
    return [
        amount_row("Memory, idle after a miss and a hit", size(idle), idle / MB, IDLE),
        _flat_row(f"Memory over {count:,} hits, after {count // 10:,}", used),
    ]


async def _live_streams(bench: Bench) -> Row:
    """No stream ends until every caller has received all but the end of its own."""
    count = bench.plan.live_streams
    *events, finish, done = stream_events(STREAM_BYTES)
    all_live = asyncio.Barrier(2 * count)

    async def upstream(request: web.BaseRequest) -> web.StreamResponse:
        await request.read()
        reply = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await reply.prepare(request)
        for start in range(0, len(events), EVENTS_PER_WRITE):
            await reply.write(b"".join(events[start : start + EVENTS_PER_WRITE]))
            await asyncio.sleep(0)
        await all_live.wait()
        await reply.write(finish + done)
        return reply

    async def caller(proxy: Server, number: int) -> None:
        async with bench.client.post(proxy.origin + PATH, data=Shape(stream=True).body(number)) as reply:
            check(reply.status == 200, f"a live stream got {reply.status}")
            await reply.content.readexactly(sum(map(len, events)))
            await all_live.wait()
            check(await reply.content.read() == finish + done, "a live stream did not end as it was sent")

    async with _proxy_before(bench, upstream) as proxy, checked.storing(bench, proxy, count):
        used = await footprint(proxy, checked.together(caller(proxy, n) for n in bench.new_numbers(count)))
    measure = f"Memory, {count:,} live streams of {size(STREAM_BYTES)}"
    return amount_row(measure, size(used.peak_bytes), used.peak_bytes / MB, STREAMS)


async def _file(bench: Bench) -> list[Row]:
    total = bench.plan.file_bytes

    async def blocks() -> AsyncIterator[bytes]:
        for _ in range(total // len(_BLOCK)):
            yield _BLOCK

    async def length_of(content: StreamReader) -> int:
        return sum([len(chunk) async for chunk in content.iter_any()])

    async def upstream(request: web.BaseRequest) -> web.StreamResponse:
        if request.method == "GET":
            return web.Response(body=blocks())
        return web.json_response(await length_of(request.content))

    async def relay(proxy: Server, method: str) -> None:
        url, data = f"{base_url(proxy.origin)}/files", blocks() if method == "POST" else None
        async with bench.client.request(method, url, data=data, raise_for_status=True) as reply:
            arrived = await reply.json() if data else await length_of(reply.content)
        check(arrived == total, f"{arrived:,} bytes of a file of {total:,} arrived")

    rows = []
    for way, method in (("up", "POST"), ("down", "GET")):
        async with _proxy_before(bench, upstream) as proxy:
            used = await footprint(proxy, relay(proxy, method))
        rows.append(_flat_row(f"Memory while a {size(total)} file is relayed {way}", used))
    return rows


async def measure(bench: Bench) -> list[Row]:
    bench.say("  hits")
    rows = await _idle_and_hits(bench)
    bench.say("  live streams")
    rows.append(await _live_streams(bench))
    bench.say("  a file")
    return rows + await _file(bench)
