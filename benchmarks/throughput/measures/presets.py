"""Hits on an agent's requests, with presets and without. Each body is new, and so is parsed and searched."""

import json
from functools import partial

from benchmarks.throughput import checked
from benchmarks.throughput.bench import Bench
from benchmarks.throughput.rounds import race, rate_rows
from benchmarks.throughput.rows import Row, Target
from benchmarks.throughput.servers import Server, runic
from benchmarks.throughput.traffic import KB, NUMBER_MARK, Shape
from benchmarks.throughput.wrk import Burst, Load

WITH, WITHOUT = "with presets", "no presets"
PRESETS = "claude-code,shell,today"
TARGETS = {WITHOUT: Target("at least", 0.5)}

_FOLDER = "/work/app"
_SETTING = f"Primary working directory: {_FOLDER}\nToday's date is 2026-01-02.\n"
_OUTPUTS = (
    f"Read {_FOLDER}/calc.py\n",
    "".join(f"-rw-r--r-- 1 dev dev 120 Jan  2 10:0{n} file{n}.py\n" for n in range(4)),
    f"rootdir: {_FOLDER}\n=== 1 failed, 3 passed in 0.21s ===\n",
    f"Edited {_FOLDER}/calc.py\n",
)
_TURNS_APART = 8


def _conversation(size: int, last: str, **fields: object) -> bytes:
    """Prose, with a folder, a date and some tools' outputs in it."""
    request = json.loads(Shape(size).body(0))
    first, *turns = request["messages"]
    first["content"] = _SETTING + first["content"]
    for n, turn in enumerate(turns[1::_TURNS_APART]):
        turn["content"] = _OUTPUTS[n % len(_OUTPUTS)] + turn["content"]
    turns[-1]["content"] = last + turns[-1]["content"]
    return json.dumps(request | fields).encode()


class _Masked(Shape):
    """Requests that differ in how long the last test took."""

    def template(self) -> bytes:
        return _conversation(self.size, f"4 passed in 0.{NUMBER_MARK}s\n")


class _Exact(Shape):
    """Requests that differ in a field which is no part of any decision."""

    def template(self) -> bytes:
        return _conversation(self.size, "4 passed in 0.20s\n", usage={"run": NUMBER_MARK})


async def _new_bodies(bench: Bench, server: Server, shape: Shape) -> Burst:
    return await checked.hits(bench, server, Load(shape, bench.new_numbers(10**7), cycle=False))


async def measure(bench: Bench) -> list[Row]:
    async with (
        runic(bench, name=WITHOUT) as plain,
        runic(bench, name=WITH, more=("--preset", PRESETS)) as ruled,
    ):
        loads = ((plain, _Exact(100 * KB)), (ruled, _Masked(100 * KB)))
        for server, shape in loads:
            await checked.ask_each(bench, server, shape, bench.new_numbers(2), connections=1)
        turns = {server.name: partial(_new_bodies, bench, server, shape) for server, shape in loads}
        rates = await race(bench, turns, bench.plan.rounds)
    return rate_rows("Hits with presets, 100 KB requests never seen before", rates, TARGETS, ours=WITH)
