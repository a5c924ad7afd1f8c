"""From starting the process to its first answer, which for the proxy is a stored miss."""

import compileall
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from functools import partial
from time import perf_counter

from benchmarks.throughput import checked
from benchmarks.throughput.bench import Bench
from benchmarks.throughput.rounds import interleave, time_row
from benchmarks.throughput.rows import Row, Target, duration
from benchmarks.throughput.servers import BARE, PROJECT, RUNIC, Server, bare_handler, runic
from benchmarks.throughput.stores import big_store
from benchmarks.throughput.traffic import Shape

TARGET = Target("at most", 3)


async def _start_s(bench: Bench, start: Callable[[Bench], AbstractAsyncContextManager[Server]]) -> float:
    body = Shape().body(bench.new_numbers(1)[0])
    started = perf_counter()
    async with start(bench) as server:
        await checked.ask(bench, server, body)
        return perf_counter() - started


async def measure(bench: Bench) -> list[Row]:
    # As an install does, and did for aiohttp. A first run would too, unless it may not write bytecode.
    for package in ("proxy", "storage"):
        compileall.compile_dir(PROJECT / package, quiet=1)
    stores = {"empty store": None, f"{bench.plan.ledger_events:,} events": await bench.once(big_store)}
    rows = []
    for name, store in stores.items():
        turns = {
            BARE: partial(_start_s, bench, bare_handler),
            RUNIC: partial(_start_s, bench, partial(runic, store=store)),
        }
        times = await interleave(bench, turns, duration, bench.plan.rounds)
        rows.append(time_row(f"Start to first answer, {name}", times, RUNIC, BARE, TARGET))
    return rows
