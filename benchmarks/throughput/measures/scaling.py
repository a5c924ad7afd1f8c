"""Time and memory at ten times the usual body, stream and ledger, each in a fresh process."""

from collections.abc import Awaitable, Callable
from functools import partial
from statistics import median

from benchmarks.throughput import checked
from benchmarks.throughput.bench import CONNECTIONS, Bench, scratch
from benchmarks.throughput.errors import check
from benchmarks.throughput.footprint import Footprint, footprint
from benchmarks.throughput.rounds import interleave, time_row
from benchmarks.throughput.rows import Row, Target, duration, ratio_row, size
from benchmarks.throughput.servers import runic
from benchmarks.throughput.stores import HISTORY_KEY, fill_history
from benchmarks.throughput.traffic import KB, MB, Shape
from benchmarks.throughput.upstream import instant_upstream

FACTOR = 10
TARGET = Target("at most", 12)
"""In proportion, with a fifth for noise."""
USUAL_BODY_BYTES = 100 * KB
USUAL_STREAM_BYTES = 50 * KB
MISSES = 4 * CONNECTIONS
LEAST_GROWTH_BYTES = MB
"""Less is the allocator's noise, and no base for a ratio."""


async def _misses(bench: Bench, shape: Shape, upstream: str | None = None) -> Footprint:
    shape.template()  # Built before the clock starts.
    async with runic(bench, upstream=upstream) as proxy, checked.storing(bench, proxy, MISSES):
        return await footprint(proxy, checked.ask_each(bench, proxy, shape, bench.new_numbers(MISSES)))


async def _bodies(bench: Bench, body_bytes: int) -> Footprint:
    return await _misses(bench, Shape(body_bytes))


async def _streams(bench: Bench, stream_bytes: int) -> Footprint:
    async with instant_upstream() as upstream:
        upstream.stream_about(stream_bytes)
        return await _misses(bench, Shape(stream=True), upstream.origin)


async def _export(bench: Bench, events: int) -> Footprint:
    async def read(url: str) -> None:
        async with bench.client.get(url, headers={"Authorization": f"Bearer {HISTORY_KEY}"}) as reply:
            lines = sum([chunk.count(b"\n") async for chunk in reply.content.iter_any()])
        check(lines == events, f"/ledger gave {lines:,} of {events:,} events")

    with scratch() as folder:
        await fill_history(bench, folder / "runic.db", events)
        async with runic(bench, folder / "runic.db") as proxy:
            return await footprint(proxy, read(f"{proxy.origin}/ledger?format=jsonl"))


async def _rows(
    bench: Bench,
    what: str,
    work: Callable[[Bench, int], Awaitable[Footprint]],
    usual: int,
    name: Callable[[int], str],
    rounds: int,
) -> list[Row]:
    small, large = name(usual), name(usual * FACTOR)
    turns = {small: partial(work, bench, usual), large: partial(work, bench, usual * FACTOR)}
    used = await interleave(bench, turns, lambda one: duration(one.seconds), rounds)
    times = {key: [one.seconds for one in own] for key, own in used.items()}
    growth = {key: [max(one.growth_bytes, LEAST_GROWTH_BYTES) for one in own] for key, own in used.items()}
    figures = ", ".join(f"{key} {size(median(growth[key]))}" for key in (large, small))
    return [
        time_row(f"Time at ten times the {what}", times, large, small, TARGET),
        ratio_row(f"Added memory at ten times the {what}", figures, growth[large], growth[small], TARGET),
    ]


async def measure(bench: Bench) -> list[Row]:
    def sized(count: int) -> str:
        return f"{MISSES} misses of {size(count)}:"

    rounds, events = bench.plan.long_rounds, bench.plan.ledger_events // 100
    return [
        *await _rows(bench, "body", _bodies, USUAL_BODY_BYTES, sized, rounds),
        *await _rows(bench, "stream", _streams, USUAL_STREAM_BYTES, sized, rounds),
        *await _rows(bench, "events", _export, events, "export of {:,}:".format, rounds),
    ]
