"""How the time of `runic entries delete --search` on PostgreSQL grows with the entries that it erases."""

import asyncio
import sys
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter

from benchmarks.postgres_server import NoPostgresError, PostgresError, postgres_cluster
from benchmarks.throughput.bench import Bench
from benchmarks.throughput.errors import AbsentError, BenchError, check
from benchmarks.throughput.rows import Row, Target, duration, ratio_row
from benchmarks.throughput.stores import fill_entries

LINEAR = Target("at most", 12)


async def _delete_s(bench: Bench, url: str, count: int) -> float:
    await fill_entries(bench, url, bench.new_numbers(count))
    command = [
        str(Path(sys.executable).with_name("runic")),
        "entries",
        "delete",
        "--search",
        "Case 0",
        "--store",
        url,
    ]
    started = perf_counter()
    process = await asyncio.create_subprocess_exec(
        *bench.pinned(server=True), *command, stdout=asyncio.subprocess.PIPE
    )
    said, _ = await process.communicate()
    seconds = perf_counter() - started
    check(said.startswith(f"Deleted {count:,} entries".encode()), f"a delete of {count:,} said {said!r}")
    return seconds


async def measure(bench: Bench) -> list[Row]:
    if find_spec("asyncpg") is None:
        raise AbsentError("asyncpg is not installed")
    many = bench.plan.cold_entries
    try:
        with postgres_cluster() as cluster:
            few_s, many_s = [await _delete_s(bench, cluster.url, count) for count in (many // 10, many)]
    except PostgresError as error:
        raise (AbsentError if isinstance(error, NoPostgresError) else BenchError)(str(error)) from error
    name = f"A delete by phrase of {many:,} entries / of {many // 10:,}, on PostgreSQL"
    return [ratio_row(name, f"{duration(many_s)} and {duration(few_s)}", [many_s], [few_s], LINEAR)]
