"""Hits on entries that the process has never read. The system's page cache is left as it is."""

from functools import partial

from benchmarks.throughput import checked, peers
from benchmarks.throughput.bench import CONNECTIONS, Bench, scratch
from benchmarks.throughput.peers import TENSORZERO
from benchmarks.throughput.rounds import race, rate_rows
from benchmarks.throughput.rows import Row, Target
from benchmarks.throughput.servers import BARE, RUNIC, bare_handler, runic
from benchmarks.throughput.stores import fill_entries
from benchmarks.throughput.traffic import Shape
from benchmarks.throughput.wrk import Burst, Load

TARGETS = {BARE: Target("at least", 0.45), TENSORZERO: Target("above", 1)}


async def measure(bench: Bench) -> list[Row]:
    numbers = bench.new_numbers(bench.plan.cold_entries)
    # Each connection may send one more request after wrk is told to stop.
    load = Load(Shape(), numbers, cycle=False, limit=len(numbers) - CONNECTIONS)
    with scratch() as folder:
        await fill_entries(bench, folder / "runic.db", numbers)

        async def fresh_process() -> Burst:
            async with runic(bench, folder / "runic.db") as proxy:
                return await checked.hits(bench, proxy, load)

        # The gateway keeps no answer in its own memory, so each of its hits is a cold one.
        others = await peers.installed(bench, TENSORZERO)
        for other in others:
            await checked.ask_each(bench, other, load.shape, numbers)
            await other.settle()
        async with bare_handler(bench) as bare:
            turns = {server.name: partial(checked.hits, bench, server, load) for server in (bare, *others)}
            rates = await race(bench, {**turns, RUNIC: fresh_process}, bench.plan.long_rounds)
    return rate_rows(f"Cold hits, {len(numbers):,} entries read once each", rates, TARGETS)
