"""The time of a 412 among the turns of a long conversation, and what such refusals do to hits."""

import asyncio
import io
from dataclasses import replace
from statistics import median
from time import perf_counter

from benchmarks.throughput import checked
from benchmarks.throughput.bench import Bench
from benchmarks.throughput.errors import check
from benchmarks.throughput.footprint import timed
from benchmarks.throughput.rows import Row, Target, amount_row, duration, number, size
from benchmarks.throughput.servers import Server, runic
from benchmarks.throughput.traffic import KB, MESSAGE_BYTES, PATH, Shape

TARGET = Target("under", 100, "ms")
TURNS = [Shape(2 * MESSAGE_BYTES * turn) for turn in range(1, 201)]
EDITED = Shape(100 * KB)
AT_ONCE = 4


async def _refused(bench: Bench, proxy: Server) -> None:
    (case,) = bench.new_numbers(1)
    body, headers = io.BytesIO(EDITED.body(case)), {"X-Runic-Cache": "only"}
    async with bench.client.post(proxy.origin + PATH, data=body, headers=headers) as reply:
        said = await reply.text()
    check(
        reply.status == 412 and "differs in /messages/0/content" in said,
        f"a 412 lacked its difference: {said[:300]}",
    )


async def measure(bench: Bench) -> list[Row]:
    async with runic(bench) as proxy:
        load = await checked.warm(bench, Shape(), proxy)
        (case,) = bench.new_numbers(1)
        async with checked.storing(bench, proxy, len(TURNS)):
            for turn in TURNS:
                await checked.ask(bench, proxy, turn.body(case))

        async def several() -> None:
            await asyncio.gather(*(_refused(bench, proxy) for _ in range(AT_ONCE)))

        async def keep_refusing() -> None:
            until = perf_counter() + bench.plan.seconds
            while perf_counter() < until:
                await _refused(bench, proxy)

        first_s = await timed(_refused(bench, proxy))
        alone_s = median([await timed(_refused(bench, proxy)) for _ in range(bench.plan.rounds)])
        several_s = median([await timed(several()) for _ in range(bench.plan.rounds)])
        quiet = await checked.hits(bench, proxy, load)
        busy = await checked.hits(bench, proxy, replace(load, meanwhile=keep_refusing))
    what = f"412 of {size(EDITED.size)}, among {len(TURNS)} turns of up to {size(TURNS[-1].size)}"
    beside = f"{duration(busy.longest_wait_s)}; {number(busy.rate)} hits/s, from {number(quiet.rate)}"
    return [
        amount_row(what, duration(alone_s), alone_s * 1000, TARGET),
        amount_row(
            "The first such 412 of a server that is online", duration(first_s), first_s * 1000, TARGET
        ),
        amount_row(f"{AT_ONCE} such 412s at once", duration(several_s), several_s * 1000, TARGET),
        amount_row("Longest hit during back-to-back 412s", beside, busy.longest_wait_s * 1000, TARGET),
    ]
