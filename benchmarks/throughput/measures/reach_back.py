"""A rule that is added to a large store: the start, the first hits through it, and the first miss."""

from collections.abc import Awaitable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

from benchmarks.throughput import checked
from benchmarks.throughput.bench import Bench, scratch
from benchmarks.throughput.errors import check
from benchmarks.throughput.rounds import interleave, time_row
from benchmarks.throughput.rows import Row, Target, amount_row, duration
from benchmarks.throughput.servers import Server, runic
from benchmarks.throughput.stores import fill_entries, storing_order
from benchmarks.throughput.traffic import Shape

WITH, WITHOUT = "with a new rule", "without"
ASKED = 200
_KEPT, _CHANGED = b"Case ", b"Cause "


def _flags(version: int) -> tuple[str, ...]:
    """Mask a word of every kept request. Each version is a set of rules that the store has not seen."""
    return "--mask", r"^(Cau?se) \d", "--ignore", f"/version{version}"


async def _timed(work: Awaitable[None]) -> float:
    started = perf_counter()
    await work
    return perf_counter() - started


async def _hit_s(bench: Bench, server: Server, number: int) -> float:
    calls, body = bench.upstream.calls, Shape().body(number)
    seconds = await _timed(checked.ask(bench, server, body.replace(_KEPT, _CHANGED, server.name == WITH)))
    check(bench.upstream.calls == calls, f"a kept request was paid for again, {server.name}")
    return seconds


async def _start_s(bench: Bench, store: Path, name: str, number: int) -> float:
    more, started = _flags(bench.new_numbers(1)[0]) if name == WITH else (), perf_counter()
    async with runic(bench, store, name=name, more=more) as server:
        await _hit_s(bench, server, number)
        return perf_counter() - started


async def _median_hit_s(bench: Bench, server: Server, samples: Iterator[Sequence[int]]) -> float:
    return median([await _hit_s(bench, server, number) for number in next(samples)])


async def measure(bench: Bench) -> list[Row]:
    numbers = bench.new_numbers(bench.plan.cold_entries)
    order, size = storing_order(numbers), f"{len(numbers):,} kept entries"
    with scratch() as folder:
        await fill_entries(bench, store := folder / "runic.db", numbers)
        turns = {name: partial(_start_s, bench, store, name, order[-1]) for name in (WITHOUT, WITH)}
        starts = await interleave(bench, turns, duration, bench.plan.long_rounds)
        async with runic(bench, store, name=WITH, more=_flags(0)) as ruled:
            recent_s = sum([await _hit_s(bench, ruled, number) for number in order[-ASKED:]])
            oldest_s = await _hit_s(bench, ruled, order[0])
        async with (
            runic(bench, store, name=WITHOUT) as plain,
            runic(bench, store, name=WITH, more=_flags(0)) as ruled,
        ):
            spread = (order[n :: len(order) // ASKED] for n in range(2 * bench.plan.rounds + 2))
            turns = {server.name: partial(_median_hit_s, bench, server, spread) for server in (plain, ruled)}
            hits = await interleave(bench, turns, duration, bench.plan.rounds)
            miss_s = await _timed(checked.ask(bench, ruled, Shape().body(bench.new_numbers(1)[0])))
    return [
        time_row(f"Start to first hit, {size}", starts, WITH, WITHOUT, Target("at most", 1.2)),
        amount_row(
            f"A new rule reaches the {ASKED} newest of {size}",
            f"{duration(recent_s)} for all; the oldest, once, in {duration(oldest_s)}",
            recent_s * 1000,
            Target("under", 1000, "ms"),
        ),
        time_row(f"A cold hit after that, {size}", hits, WITH, WITHOUT, Target("at most", 2)),
        amount_row(f"A miss after that, {size}", duration(miss_s), miss_s * 1000, Target("under", 100, "ms")),
    ]
