"""`/summary` on a large ledger while hits flow, against a scan of the log that has a core to itself."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple

from benchmarks.throughput import checked
from benchmarks.throughput.bench import Bench
from benchmarks.throughput.errors import check
from benchmarks.throughput.footprint import timed
from benchmarks.throughput.rows import Row, Target, amount_row, duration, number, ratio_row
from benchmarks.throughput.servers import Server, runic
from benchmarks.throughput.stores import HISTORY_KEY, big_store
from benchmarks.throughput.traffic import Shape
from benchmarks.throughput.wrk import Burst, Load
from proxy.util.units import format_moment, now_ms, usd
from storage.records import DAY_MS

TARGET = Target("at least", 50)
FLOWING = Target("under", 100, "ms")
IDLE_REQUESTS = 5

_FIELDS = ("hits", "misses", "totalSaved", "totalSpent", "costSavedUsd", "costSpentUsd")
_SUMS = ", ".join(
    f"COALESCE(SUM({value}) FILTER (WHERE outcome IS {kind}), 0)"
    for value in ("1", "tokens", "cost")
    for kind in ("NULL", "NOT NULL")
)


class _Question(NamedTuple):
    name: str
    query: str
    scan: str
    """Gives a group's key and then `_FIELDS`."""


def _questions(events: int) -> list[_Question]:
    since_ms = now_ms() - 7 * DAY_MS
    log, history = "FROM events NOT INDEXED", f"WHERE seq <= {events}"
    labelled = f"{log} CROSS JOIN labels ON labels.id = label"
    return [
        _Question("whole", "", f"SELECT NULL, {_SUMS} {log} {history}"),
        _Question("by intent", "by=intent", f"SELECT intent, {_SUMS} {labelled} {history} GROUP BY intent"),
        _Question(
            "over 7 days",
            f"since={format_moment(since_ms)}",
            f"SELECT NULL, {_SUMS} {log} {history} AND ts >= {since_ms}",
        ),
    ]


async def _round(
    bench: Bench, proxy: Server, load: Load, file: Path, question: _Question
) -> tuple[float, float, float, Burst]:
    """The seconds of the scan, of the summary alone and of the summary among hits; and those hits."""
    with closing(sqlite3.connect(file)) as connection:
        started = perf_counter()
        rows = connection.execute(question.scan).fetchall()
        scan_s = perf_counter() - started
    scanned = {key: [*counts, usd(saved), usd(spent)] for key, *counts, saved, spent in rows}

    async def ask() -> None:
        totals = await checked.summary(bench, proxy, question.query, key=HISTORY_KEY)
        told = {
            group.get("key"): [group[name] for name in _FIELDS] for group in totals.get("groups", [totals])
        }
        check(told == scanned, f"/summary {question.name} differs from a scan of the log")

    busy_s = []

    async def keep_asking() -> None:
        until = perf_counter() + bench.plan.seconds
        while perf_counter() < until:
            busy_s.append(await timed(ask()))

    idle_s = [await timed(ask()) for _ in range(IDLE_REQUESTS)]
    burst = await checked.hits(bench, proxy, replace(load, meanwhile=keep_asking))
    bench.say(f"  {question.name}: scan {duration(scan_s)}, summary {duration(median(busy_s))}")
    return scan_s, median(idle_s), median(busy_s), burst


async def measure(bench: Bench) -> list[Row]:
    file, events = await bench.once(big_store), bench.plan.ledger_events
    rows: list[Row] = []
    bursts: list[Burst] = []
    async with runic(bench, file) as proxy:
        load = await checked.warm(bench, Shape(), proxy)
        alone = await checked.hits(bench, proxy, load)
        for question in _questions(events):
            rounds = [await _round(bench, proxy, load, file, question) for _ in range(bench.plan.long_rounds)]
            scans, idle, busy, own_bursts = zip(*rounds, strict=True)
            bursts += own_bursts
            figures = (
                f"full scan {duration(median(scans))}, Runic {duration(median(busy))} "
                f"among hits ({duration(median(idle))} idle)"
            )
            rows.append(
                ratio_row(f"/summary {question.name}, {events:,} events", figures, scans, busy, TARGET)
            )
    longest_s = max(burst.longest_wait_s for burst in bursts)
    rate = median(burst.rate for burst in bursts)
    figures = f"{duration(longest_s)}; {number(rate)} hits/s, from {number(alone.rate)}"
    return [
        *rows,
        amount_row("Longest hit during back-to-back summaries", figures, longest_s * 1000, FLOWING),
    ]
