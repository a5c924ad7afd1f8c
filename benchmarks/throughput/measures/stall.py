"""How long a huge request holds up other callers' hits, as a share of its own time."""

from dataclasses import replace
from functools import partial

from benchmarks.throughput import checked
from benchmarks.throughput.bench import Bench
from benchmarks.throughput.footprint import timed
from benchmarks.throughput.rounds import time_row
from benchmarks.throughput.rows import Row, Target, duration, size
from benchmarks.throughput.servers import runic
from benchmarks.throughput.traffic import Shape

TARGET = Target("at most", 0.5)
# More would take the core from the huge request, lengthen it, and so shrink the share.
OTHER_CALLERS = 1
STALL, WHOLE = "longest hit", "whole request"


async def measure(bench: Bench) -> list[Row]:
    huge = Shape(bench.plan.huge_request_bytes)
    times: dict[str, list[float]] = {STALL: [], WHOLE: []}
    async with runic(bench) as proxy:
        load = await checked.warm(bench, Shape(), proxy)

        async def send(body: bytes) -> None:
            times[WHOLE].append(await timed(checked.ask(bench, proxy, body)))

        for number in bench.new_numbers(bench.plan.long_rounds):
            others = replace(load, meanwhile=partial(send, huge.body(number)), connections=OTHER_CALLERS)
            times[STALL].append((await checked.hits(bench, proxy, others, misses_meanwhile=1)).longest_wait_s)
            bench.say(f"  {duration(times[STALL][-1])} of {duration(times[WHOLE][-1])}")
    return [time_row(f"Stall of other callers by a {size(huge.size)} request", times, STALL, WHOLE, TARGET)]
