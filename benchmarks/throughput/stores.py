"""Large stores, filled directly: through the proxy it would take many minutes."""

import asyncio
import random
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from benchmarks.throughput.bench import Bench, scratch
from benchmarks.throughput.servers import base_url
from benchmarks.throughput.traffic import API_KEY, MODEL, Shape, plain_answer
from proxy.decision.controls import Controls
from proxy.decision.decision import Target, decide
from proxy.decision.scope import Caller, key_scope
from proxy.dialects.apis.chat import CHAT
from proxy.reports.texts import searchable_text
from proxy.util.units import now_ms
from storage.ids import new_id
from storage.interfaces import Store
from storage.location import Location, opened
from storage.records import DAY_MS, Event, Labels, Outcome, Usage
from storage.sql.database import slices

HISTORY_KEY = "sk-history"
"""A history has a scope of its own, so that traffic during a measure leaves its totals alone."""
INTENTS, SESSIONS, DAYS = 20, 100, 365
ENTRIES_PER_COMMIT = 2000
EVENTS_PER_COMMIT = 200_000

# Each event copies one of the first misses, picked by a hash. One in five is a miss, and the rest are hits.
_MORE_EVENTS = """
    WITH RECURSIVE n(i) AS (SELECT :first UNION ALL SELECT i + 1 FROM n WHERE i < :last)
    INSERT INTO events (id, ts, label, tokens, cost, upstream_ms, unknown, miss, outcome, signature)
    SELECT CAST(printf('%016x', i) AS BLOB), :start + i * :span / :count, label, tokens, cost, upstream_ms, 0,
           IIF(i % 5, id, NULL), IIF(i % 5, NULL, outcome), IIF(i % 5, NULL, CAST(printf('%032x', i) AS BLOB))
    FROM n CROSS JOIN events ON seq = 1 + i * 48271 % 1000003 % :models"""


def _miss(time_ms: int, signature: str, labels: Labels, tokens: int) -> Event:
    usage = Usage(tokens, tokens * 350, True, True)
    return Event(new_id(time_ms), time_ms, signature, labels, usage, 800, None, Outcome.STORED)


async def _tidy(store: Store) -> None:
    while await store.tidy():
        pass


def storing_order(numbers: range) -> list[int]:
    """Shuffle the numbers, so that asking in order jumps about the file."""
    return random.Random(0).sample(numbers, len(numbers))


async def fill_entries(bench: Bench, file: Path | str, numbers: range) -> None:
    bench.say(f"  storing {len(numbers):,} entries")
    target = Target(base_url(bench.upstream.origin), CHAT, "")
    caller, answer, now = Caller(key_scope((API_KEY.encode(),))), plain_answer(), now_ms()
    async with opened(Location.parse(str(file))) as store:
        for some in slices(storing_order(numbers), ENTRIES_PER_COMMIT):
            misses, entries = [], []
            for number in some:
                decision, params = decide(Shape().body(number), target, Controls(), caller)
                miss = _miss(now, decision.signature, decision.labels, 900)
                misses.append(miss)
                entries.append(
                    replace(decision.entry("application/json", answer, now, params), miss_id=miss.id)
                )
            await store.append(misses, entries)
        while await store.entries.index(searchable_text):
            pass
        await _tidy(store)


async def fill_history(bench: Bench, file: Path, count: int) -> None:
    """A year of events that ends now, spread evenly over time, intents and sessions."""
    bench.say(f"  writing a history of {count:,} events")
    scope, span = key_scope((HISTORY_KEY.encode(),)), DAYS * DAY_MS
    start = now_ms() - span
    labels = [
        Labels(scope, f"intent-{intent}", MODEL, f"session-{session}", CHAT.route)
        for intent in range(INTENTS)
        for session in range(SESSIONS)
    ][:count]
    async with opened(Location.parse(str(file))) as store:
        await store.append([_miss(start, f"{n:064x}", own, 100 + n) for n, own in enumerate(labels)])
        with closing(sqlite3.connect(file, isolation_level=None)) as connection:
            connection.execute("PRAGMA synchronous = OFF")
            fixed = {"start": start, "span": span, "count": count, "models": len(labels)}
            for some in slices(range(len(labels), count), EVENTS_PER_COMMIT):
                connection.execute(_MORE_EVENTS, fixed | {"first": some[0], "last": some[-1]})
                await asyncio.sleep(0)  # Lets Ctrl-C in.
        bench.say("  rolling it up")
        await _tidy(store)


async def big_store(bench: Bench) -> Path:
    """For `Bench.once`."""
    file = bench.until_the_end.enter_context(scratch()) / "runic.db"
    await fill_history(bench, file, bench.plan.ledger_events)
    return file
