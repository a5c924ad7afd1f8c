"""Interleaved rounds: every contender has a turn in each, so that a noisy minute hurts them alike."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from statistics import median
from typing import TypeVar

from benchmarks.throughput.bench import Bench
from benchmarks.throughput.rows import Row, Target, Verdict, duration, number, ratio_row
from benchmarks.throughput.servers import RUNIC, Server
from benchmarks.throughput.wrk import Burst

T = TypeVar("T")
Rates = dict[str, list[float]]


async def interleave(
    bench: Bench, turns: Mapping[str, Callable[[], Awaitable[T]]], show: Callable[[T], str], rounds: int
) -> dict[str, list[T]]:
    results: dict[str, list[T]] = {name: [] for name in turns}
    for index in range(rounds):
        for name in reversed(list(turns)) if index % 2 else turns:
            results[name].append(await turns[name]())
        latest = "; ".join(f"{name} {show(values[-1])}" for name, values in results.items())
        bench.say(f"  round {index + 1}/{rounds}: {latest}")
    return results


def _show(burst: Burst) -> str:
    """A server that is far from busy was held up by something else: the load, a disk, a noisy neighbour."""
    each_us, busy = burst.server_cpu_s / burst.sent * 1e6, burst.server_cpu_s / burst.seconds
    return f"{number(burst.rate)}/s ({each_us:,.0f} µs each, {busy:.0%} busy)"


async def race(bench: Bench, turns: Mapping[str, Callable[[], Awaitable[Burst]]], rounds: int) -> Rates:
    bursts = await interleave(bench, turns, _show, rounds)
    return {name: [burst.rate for burst in own] for name, own in bursts.items()}


async def race_servers(
    bench: Bench, servers: Sequence[Server], turn: Callable[[Server], Awaitable[Burst]]
) -> Rates:
    return await race(bench, {server.name: partial(turn, server) for server in servers}, bench.plan.rounds)


def rate_rows(measure: str, rates: Rates, targets: Mapping[str, Target], ours: str = RUNIC) -> list[Row]:
    """One row for each server that ours has a target against."""

    def against(other: str, target: Target) -> Row:
        title = f"{measure}, against {other}"
        if other not in rates:
            return Row(title, f"{other} was not found", "", str(target), Verdict.SKIPPED)
        figures = ", ".join(f"{name} {number(median(rates[name]))}/s" for name in (ours, other))
        return ratio_row(title, figures, rates[ours], rates[other], target)

    return [against(other, target) for other, target in targets.items()]


def time_row(
    measure: str, times: Mapping[str, Sequence[float]], over: str, under: str, target: Target
) -> Row:
    figures = ", ".join(f"{name} {duration(median(times[name]))}" for name in (over, under))
    return ratio_row(measure, figures, times[over], times[under], target)
