"""How much a store's files grow for each hit, indexes and roll-ups included."""

from dataclasses import replace
from pathlib import Path

from benchmarks.throughput import checked
from benchmarks.throughput.bench import Bench, scratch
from benchmarks.throughput.rows import Row, Target, amount_row
from benchmarks.throughput.servers import runic
from benchmarks.throughput.traffic import Shape

TARGET = Target("under", 100, "bytes")


def _bytes_in(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())


async def measure(bench: Bench) -> list[Row]:
    # Sizes are taken with the proxy stopped, when the write-ahead log has been moved into the file.
    with scratch() as folder:
        async with runic(bench, folder / "runic.db") as proxy:
            load = await checked.warm(bench, Shape(), proxy)
            before = await checked.ledgered(bench, proxy)
        bytes_before = _bytes_in(folder)
        async with runic(bench, folder / "runic.db") as proxy:
            await checked.hits(bench, proxy, replace(load, limit=bench.plan.many_hits // 10))
            hits = (await checked.ledgered(bench, proxy, before)).hits
        each = (_bytes_in(folder) - bytes_before) / hits
    return [
        amount_row("Disk per hit, indexes included", f"{each:.1f} bytes, over {hits:,} hits", each, TARGET)
    ]
