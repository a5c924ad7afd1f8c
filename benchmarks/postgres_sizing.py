"""What one PostgreSQL database holds and takes: python -m benchmarks.postgres_sizing

It writes through the store, as replicas do, to a throwaway server with default settings. The records are
made up: signatures are random, and answers and params are bytes that cannot be compressed.
"""

import argparse
import asyncio
import os
import random
import sys
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial

import asyncpg

from benchmarks.postgres_server import PostgresError, postgres_cluster
from storage.ids import new_id
from storage.interfaces import Store
from storage.location import Location, opened
from storage.records import Entry, Event, Labels, Outcome, Usage

ANSWER_BYTES = 2000
PARAMS_BYTES = 2000
"""Both on average: one fixed size would show how that size happens to fill a page."""
SIZED_EVENTS = 100_000
SIZED_ENTRIES = 10_000
BATCH = 500
RATES = ((1, 1), (1, 32), (2, 32), (4, 32), (2, 500))
"""Writers, and events per commit."""

_LABELS = Labels("team:core", "chat/completions", "acme/small", "default", "chat/completions", "ci")

Batch = tuple[list[Event], list[Entry]]


def _miss() -> Event:
    now_ms = time.time_ns() // 10**6
    usage = Usage(1200, 350_000, True, True)
    signature, generation_id = random.randbytes(32).hex(), f"gen-{random.randbytes(15).hex()}"
    return Event(new_id(now_ms), now_ms, signature, _LABELS, usage, 900, None, Outcome.STORED, generation_id)


def _hits(miss: Event, count: int) -> Batch:
    now_ms = time.time_ns() // 10**6
    rest = (now_ms, miss.signature, miss.labels, miss.usage, miss.upstream_ms, miss.id)
    return [Event(new_id(now_ms), *rest) for _ in range(count)], []


def _entry(miss: Event) -> Entry:
    return Entry(
        miss.labels,
        miss.signature,
        sample=0,
        context='{"model":"acme/small"}',
        form="plain",
        content_type="application/json",
        body=random.randbytes(random.randint(0, 2 * ANSWER_BYTES)),
        created_ms=miss.timestamp_ms,
        generation_id=miss.generation_id,
        miss_id=miss.id,
        params_text=random.randbytes(random.randint(1, 2 * PARAMS_BYTES)),
    )


def _stored_misses(count: int) -> Batch:
    misses = [_miss() for _ in range(count)]
    return misses, [_entry(miss) for miss in misses]


async def _fold(store: Store) -> None:
    while await store.tidy():
        pass


async def measure_sizes(url: str, events: int, entries: int) -> dict[str, float]:
    """Bytes per record, indexes included."""
    async with opened(Location.parse(url)) as store:
        connection = await asyncpg.connect(url)

        async def growth(table: str, count: int, batch: Callable[[], Batch]) -> float:
            before = await connection.fetchval("SELECT pg_total_relation_size($1)", table)
            for _ in range(count // BATCH):
                await store.append(*batch())
            return (
                float(await connection.fetchval("SELECT pg_total_relation_size($1)", table) - before) / count
            )

        try:
            await store.append([paid := _miss()])
            return {
                "hit": await growth("events", events, lambda: _hits(paid, BATCH)),
                "miss": await growth("events", events, lambda: ([_miss() for _ in range(BATCH)], [])),
                "entry": await growth("entries", entries, lambda: _stored_misses(BATCH)),
            }
        finally:
            await connection.close()


async def measure_rate(url: str, writers: int, batch: Callable[[], Batch], seconds: float) -> float:
    """Events committed per second, with the time to add them to the roll-ups counted in."""
    async with AsyncExitStack() as stack:
        stores = [await stack.enter_async_context(opened(Location.parse(url))) for _ in range(writers)]
        await _fold(stores[0])
        started = time.perf_counter()

        async def write(store: Store) -> int:
            written = 0
            while time.perf_counter() - started < seconds:
                events, entries = batch()
                await store.append(events, entries)
                written += len(events)
            return written

        total = sum(await asyncio.gather(*map(write, stores)))
        await _fold(stores[0])
        return total / (time.perf_counter() - started)


async def report(url: str, seconds: float, scale: float = 1) -> None:
    """Prints the sizes and the rates, as Markdown tables."""
    connection = await asyncpg.connect(url)
    names = ("server_version", "fsync", "synchronous_commit")
    settings = [f"{name} {await connection.fetchval(f'SHOW {name}')}" for name in names]
    await connection.close()
    print(f"{', '.join(settings)}; {os.cpu_count()} cores; load average {os.getloadavg()[0]:.1f}\n")

    sizes = await measure_sizes(url, round(SIZED_EVENTS * scale), round(SIZED_ENTRIES * scale))
    print("| Record | Bytes, with indexes |\n|---|--:|")
    print(f"| A hit | {sizes['hit']:,.0f} |\n| A miss | {sizes['miss']:,.0f} |")
    print(f"| An entry with {ANSWER_BYTES + PARAMS_BYTES:,} bytes of content | {sizes['entry']:,.0f} |")

    async with opened(Location.parse(url)) as store:
        await store.append([paid := _miss()])
    print("\n| Writers | Events per commit | Hits/s | Misses/s, each with such an entry |\n|--:|--:|--:|--:|")
    for writers, size in RATES:
        hits = await measure_rate(url, writers, partial(_hits, paid, size), seconds)
        misses = await measure_rate(url, writers, partial(_stored_misses, size), seconds)
        print(f"| {writers} | {size} | {hits:,.0f} | {misses:,.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3.0, help="how long to measure each rate")
    seconds = parser.parse_args().seconds
    if not 0 < seconds <= 600:
        parser.error("--seconds must be above 0, and at most 600")
    random.seed(0)
    try:
        with postgres_cluster() as cluster:
            asyncio.run(report(cluster.url, seconds))
    except PostgresError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
