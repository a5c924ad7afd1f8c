"""Showing and comparing runs as they grow tenfold, and the disk that a hit's step takes."""

import asyncio
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path
from time import perf_counter

import orjson

from benchmarks.throughput.bench import Bench, scratch
from benchmarks.throughput.errors import check
from benchmarks.throughput.rounds import interleave, time_row
from benchmarks.throughput.rows import Row, Target, amount_row, duration, size
from benchmarks.throughput.servers import Server, runic
from benchmarks.throughput.traffic import MESSAGE_BYTES, MODEL, PATH, prose

IN_PROPORTION = Target("at most", 12)
NO_TEXT = Target("under", MESSAGE_BYTES / 2, "bytes")
"""Less than half of one message, though a request has up to nine."""
TURNS = 5
CHANGED_EVERY = 100
CALLERS = 32


async def _run(
    bench: Bench, proxy: Server, name: str, conversations: range, *, changed: bool = False
) -> None:
    """Hold conversations side by side. If `changed`, a few of them ask something else at their third turn."""
    waiting = iter(conversations)

    async def converse() -> None:
        for number in waiting:
            messages = []
            for turn in range(TURNS):
                edit = " Be brief." * (changed and turn == 2 and number % CHANGED_EVERY == 0)
                messages.append({"role": "user", "content": f"{number}: {prose(MESSAGE_BYTES, turn)}{edit}"})
                body = orjson.dumps({"model": MODEL, "messages": messages})
                async with bench.client.post(
                    proxy.origin + PATH, data=body, headers={"X-Runic-Run": name}
                ) as reply:
                    check(reply.status == 200, f"a call of a run got {reply.status}")
                    messages.append((await reply.json())["choices"][0]["message"])

    await asyncio.gather(*(converse() for _ in range(CALLERS)))


async def _time(bench: Bench, proxy: Server, path: str, field: str, expected: int) -> float:
    started = perf_counter()
    async with bench.client.get(f"{proxy.origin}/runs/{path}") as reply:
        body = await reply.read()
    seconds, found = perf_counter() - started, len(orjson.loads(body).get(field, ()))
    check(found == expected, f"/runs/{path} gave {found:,} {field}, and not {expected:,}")
    return seconds


def _used_bytes(store: Path) -> int:
    with closing(sqlite3.connect(store)) as connection:
        used = (
            "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count"
        )
        return int(connection.execute(f"{used}, pragma_page_size").fetchone()[0])


async def measure(bench: Bench) -> list[Row]:
    most = bench.plan.cold_entries // 10
    sizes = {f"{calls:,} calls": bench.new_numbers(calls // TURNS) for calls in (most // 10, most)}
    small, large = sizes
    with scratch() as folder:
        async with runic(bench, store := folder / "runic.db") as proxy:
            shows, diffs = {}, {}
            for label, numbers in sizes.items():
                bench.say(f"  making two runs of {label}")
                a, b = (f"{side}{len(numbers)}" for side in "ab")
                await _run(bench, proxy, a, numbers)
                await _run(bench, proxy, b, numbers, changed=True)
                parted = sum(number % CHANGED_EVERY == 0 for number in numbers)
                shows[label] = partial(_time, bench, proxy, b, "calls", TURNS * len(numbers))
                diffs[label] = partial(_time, bench, proxy, f"{a}/diff/{b}", "partings", parted)
            rows = [
                time_row(
                    title,
                    await interleave(bench, turns, duration, bench.plan.long_rounds),
                    large,
                    small,
                    IN_PROPORTION,
                )
                for title, turns in (("Showing a run", shows), ("Comparing two runs", diffs))
            ]
            before = _used_bytes(store)
            await _run(bench, proxy, "hits", sizes[large])
            each = (_used_bytes(store) - before) / most
    return [*rows, amount_row("Disk for a hit in a run, with its event and step", size(each), each, NO_TEXT)]
