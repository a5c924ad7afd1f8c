"""Misses a second: every request is new, and is stored and committed."""

from functools import partial

from benchmarks.throughput import checked, peers
from benchmarks.throughput.bench import Bench
from benchmarks.throughput.peers import LITELLM, TENSORZERO
from benchmarks.throughput.rounds import race_servers, rate_rows
from benchmarks.throughput.rows import Row, Target
from benchmarks.throughput.servers import RELAY, bare_relay, runic
from benchmarks.throughput.traffic import Shape

TARGETS = {RELAY: Target("at least", 0.45), LITELLM: Target("at least", 15), TENSORZERO: Target("above", 1)}
WARM_UP_REQUESTS = 100


async def measure(bench: Bench) -> list[Row]:
    others = await peers.installed(bench, LITELLM, TENSORZERO)
    async with runic(bench) as proxy, bare_relay(bench) as relay:
        servers = [relay, proxy, *others]
        for server in servers:
            await checked.ask_each(bench, server, Shape(), bench.new_numbers(WARM_UP_REQUESTS))
            await server.settle()
        rates = await race_servers(bench, servers, partial(checked.misses, bench))
    return rate_rows("Misses, stored and committed", rates, TARGETS)
