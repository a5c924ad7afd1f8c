"""Hits a second on hot entries."""

from collections.abc import Mapping
from statistics import median

from benchmarks.throughput import checked, peers
from benchmarks.throughput.bench import Bench
from benchmarks.throughput.peers import LITELLM, NGINX, TENSORZERO
from benchmarks.throughput.rounds import race_servers, rate_rows
from benchmarks.throughput.rows import Row, Target, size
from benchmarks.throughput.servers import BARE, bare_handler, runic
from benchmarks.throughput.traffic import KB, Shape

SMALL_TARGETS = {BARE: Target("above", 0.85), LITELLM: Target("at least", 60), TENSORZERO: Target("above", 1)}
LARGE_TARGETS = {BARE: Target("at least", 0.55), NGINX: Target("above", 1), TENSORZERO: Target("above", 1)}


async def _measure(bench: Bench, shape: Shape, targets: Mapping[str, Target]) -> list[Row]:
    others = await peers.installed(bench, NGINX, LITELLM, TENSORZERO)
    async with runic(bench) as proxy, bare_handler(bench, stream=shape.stream) as bare:
        load = await checked.warm(bench, shape, proxy, *others)
        await checked.ask_each(bench, bare, shape, load.numbers)
        rates = await race_servers(
            bench, [bare, proxy, *others], lambda server: checked.hits(bench, server, load)
        )
    kind = f"{size(shape.size)} request{', streamed' if shape.stream else ''}"
    bench.hit_rates[kind] = {name: median(own) for name, own in rates.items()}
    return rate_rows(f"Hits, {kind}", rates, targets)


async def plain(bench: Bench) -> list[Row]:
    return await _measure(bench, Shape(), SMALL_TARGETS)


async def streamed(bench: Bench) -> list[Row]:
    return await _measure(bench, Shape(stream=True), SMALL_TARGETS)


async def large(bench: Bench) -> list[Row]:
    return await _measure(bench, Shape(100 * KB), LARGE_TARGETS)
