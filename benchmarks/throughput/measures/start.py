"""How long `runic serve` takes to its first answer, a stored miss, and `runic run` around no work."""

import asyncio
import compileall
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from functools import partial
from time import perf_counter

from benchmarks.throughput import checked
from benchmarks.throughput.bench import Bench, scratch
from benchmarks.throughput.errors import check
from benchmarks.throughput.rounds import interleave, time_row
from benchmarks.throughput.rows import Row, Target, duration
from benchmarks.throughput.servers import BARE, PROJECT, RUNIC, Server, bare_handler, runic
from benchmarks.throughput.stores import big_store
from benchmarks.throughput.traffic import Shape

TARGET, RUN_TARGET = Target("at most", 3), Target("at most", 1.5)
IMPORTS = "importing aiohttp and uvloop"


async def _start_s(bench: Bench, start: Callable[[Bench], AbstractAsyncContextManager[Server]]) -> float:
    body = Shape().body(bench.new_numbers(1)[0])
    started = perf_counter()
    async with start(bench) as server:
        await checked.ask(bench, server, body)
        return perf_counter() - started


async def _command_s(bench: Bench, *arguments: str) -> float:
    started = perf_counter()
    process = await asyncio.create_subprocess_exec(
        *bench.pinned(server=True), sys.executable, *arguments, stderr=asyncio.subprocess.DEVNULL
    )
    check(await process.wait() == 0, f"{' '.join(arguments)} failed")
    return perf_counter() - started


async def _run_row(bench: Bench) -> Row:
    with scratch() as folder:
        turns = {
            IMPORTS: partial(_command_s, bench, "-c", "import aiohttp.web, uvloop"),
            RUNIC: partial(_command_s, bench, "-m", "proxy", "run", "--store", f"{folder}/runic.db", "true"),
        }
        times = await interleave(bench, turns, duration, bench.plan.rounds)
    return time_row("`runic run -- true`", times, RUNIC, IMPORTS, RUN_TARGET)


async def measure(bench: Bench) -> list[Row]:
    # As an install does, and did for aiohttp. A first run would too, unless it may not write bytecode.
    for package in ("proxy", "storage"):
        compileall.compile_dir(PROJECT / package, quiet=1)
    stores = {"empty store": None, f"{bench.plan.ledger_events:,} events": await bench.once(big_store)}
    rows = [await _run_row(bench)]
    for name, store in stores.items():
        turns = {
            BARE: partial(_start_s, bench, bare_handler),
            RUNIC: partial(_start_s, bench, partial(runic, store=store)),
        }
        times = await interleave(bench, turns, duration, bench.plan.rounds)
        rows.append(time_row(f"Start to first answer, {name}", times, RUNIC, BARE, TARGET))
    return rows
