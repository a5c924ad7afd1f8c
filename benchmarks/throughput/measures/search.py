"""A search by phrase through many entries: what the index saves, and how long a full scan holds up hits."""

import random
from dataclasses import replace
from statistics import median
from time import perf_counter

from benchmarks.throughput import checked
from benchmarks.throughput.bench import Bench, scratch
from benchmarks.throughput.errors import check
from benchmarks.throughput.rows import Row, Target, amount_row, duration, number, ratio_row
from benchmarks.throughput.servers import Server, runic
from benchmarks.throughput.stores import fill_entries
from benchmarks.throughput.traffic import Shape

FIRST_REPLY = Target("under", 1000, "ms")
FLOWING = Target("under", 100, "ms")
INDEXED = Target("at most", 0.05)
NOWHERE = "zqx"
"""The worst case: too short for the index, and in no entry, so that every page uses all its time."""


async def _pages(
    bench: Bench, proxy: Server, route: str, phrase: str, *, most: int | None = None
) -> tuple[list[float], int]:
    """Time each page of a search, and count what the pages found."""
    query, seconds, found = {"q": phrase}, list[float](), 0
    while len(seconds) != most:
        started = perf_counter()
        async with bench.client.get(f"{proxy.origin}/{route}", params=query) as response:
            page = await response.json()
        seconds.append(perf_counter() - started)
        check(response.status == 200, "a search went wrong")
        found += len(page["entries" if route == "entries" else "events"])
        if page["next"] is None:
            break
        query["after"] = page["next"]
    return seconds, found


async def _search_rows(bench: Bench, proxy: Server, route: str, numbers: range) -> list[Row]:
    scan, found = await _pages(bench, proxy, route, NOWHERE)
    check(found == 0, f"a search of /{route} found a phrase that no entry holds")
    rare = []
    for wanted in random.Random(0).sample(numbers, bench.plan.rounds):
        seconds, found = await _pages(bench, proxy, route, f"Case {wanted:012d}.")
        check(found == 1, f"a search of /{route} found {found} entries, where one holds the phrase")
        rare.append(sum(seconds))
    name = f"search of /{route}, {len(numbers):,} entries"
    pages = f"{duration(max(scan))} at most; all of them in {duration(sum(scan))}"
    return [
        amount_row(f"A page of a full {name}", pages, max(scan) * 1000, FIRST_REPLY),
        ratio_row(
            f"A rare phrase / a full {name}", duration(median(rare)), rare, [sum(scan)] * len(rare), INDEXED
        ),
    ]


async def measure(bench: Bench) -> list[Row]:
    numbers, rows = bench.new_numbers(bench.plan.cold_entries), []
    with scratch() as folder:
        await fill_entries(bench, folder / "runic.db", numbers)
        async with runic(bench, folder / "runic.db") as proxy:
            for route in ("entries", "ledger"):
                rows += await _search_rows(bench, proxy, route, numbers)

            busy_s: list[float] = []

            async def keep_searching() -> None:
                until = perf_counter() + bench.plan.seconds
                while perf_counter() < until:
                    busy_s.extend((await _pages(bench, proxy, "entries", NOWHERE, most=1))[0])

            load = await checked.warm(bench, Shape(), proxy)
            alone = await checked.hits(bench, proxy, load)
            beside = await checked.hits(bench, proxy, replace(load, meanwhile=keep_searching))
    flow = (
        f"{duration(beside.longest_wait_s)} at {number(beside.rate)} hits/s; "
        f"alone, {duration(alone.longest_wait_s)} at {number(alone.rate)}"
    )
    among = f"{duration(max(busy_s))} at most, {duration(median(busy_s))} as a rule"
    return [
        *rows,
        amount_row("A search's first page among hits", among, max(busy_s) * 1000, FIRST_REPLY),
        amount_row("Longest hit during back-to-back searches", flow, beside.longest_wait_s * 1000, FLOWING),
    ]
