"""A search by phrase through many entries: how soon it first answers, and how long it holds up hits."""

from dataclasses import replace
from statistics import median
from time import perf_counter

from benchmarks.throughput import checked
from benchmarks.throughput.bench import Bench, scratch
from benchmarks.throughput.errors import check
from benchmarks.throughput.rows import Row, Target, amount_row, duration, number
from benchmarks.throughput.servers import Server, runic
from benchmarks.throughput.stores import fill_entries
from benchmarks.throughput.traffic import Shape

FIRST_REPLY = Target("under", 1000, "ms")
FLOWING = Target("under", 100, "ms")
NOWHERE = "a phrase that no entry holds"
"""The worst case: nothing fills a page, so every page uses all its time."""


async def _pages(bench: Bench, proxy: Server, route: str, *, most: int | None) -> tuple[list[float], int]:
    """The seconds of each page, and how many records they went through."""
    query, seconds, searched = {"q": NOWHERE}, list[float](), 0
    while len(seconds) != most:
        started = perf_counter()
        async with bench.client.get(f"{proxy.origin}/{route}", params=query) as response:
            page = await response.json()
        seconds.append(perf_counter() - started)
        check(response.status == 200 and not page.get("entries", page.get("events")), "a search went wrong")
        searched += page["searched"]
        if page["next"] is None:
            break
        query["after"] = page["next"]
    return seconds, searched


async def measure(bench: Bench) -> list[Row]:
    count, rows = bench.plan.cold_entries, []
    with scratch() as folder:
        await fill_entries(bench, folder / "runic.db", bench.new_numbers(count))
        async with runic(bench, folder / "runic.db") as proxy:
            for route in ("entries", "ledger"):
                seconds, searched = await _pages(bench, proxy, route, most=None)
                check(searched == count, f"a search of /{route} went through {searched:,} of {count:,}")
                figures = f"{duration(max(seconds))} at most; all of them in {duration(sum(seconds))}"
                name = f"A page of a search of /{route}, {count:,} entries"
                rows.append(amount_row(name, figures, max(seconds) * 1000, FIRST_REPLY))

            busy_s: list[float] = []

            async def keep_searching() -> None:
                until = perf_counter() + bench.plan.seconds
                while perf_counter() < until:
                    busy_s.extend((await _pages(bench, proxy, "entries", most=1))[0])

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
