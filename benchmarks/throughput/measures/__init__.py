"""The measures by name, in the order of the table."""

from collections.abc import Awaitable, Callable

from benchmarks.throughput.bench import Bench
from benchmarks.throughput.measures import (
    cold,
    disk,
    first_byte,
    hits,
    memory,
    misses,
    postgres,
    scaling,
    stall,
    start,
    summary,
)
from benchmarks.throughput.rows import Row

MEASURES: dict[str, Callable[[Bench], Awaitable[list[Row]]]] = {
    "hits": hits.plain,
    "hits-streamed": hits.streamed,
    "hits-large": hits.large,
    "cold": cold.measure,
    "misses": misses.measure,
    "first-byte": first_byte.measure,
    "summary": summary.measure,
    "memory": memory.measure,
    "start": start.measure,
    "disk": disk.measure,
    "stall": stall.measure,
    "scaling": scaling.measure,
    "postgres": postgres.measure,
}
