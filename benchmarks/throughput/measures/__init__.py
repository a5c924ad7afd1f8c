"""The measures by name, in the order of the table."""

from collections.abc import Awaitable, Callable

from benchmarks.throughput.bench import Bench
from benchmarks.throughput.measures import hits, misses
from benchmarks.throughput.rows import Row

MEASURES: dict[str, Callable[[Bench], Awaitable[list[Row]]]] = {
    "hits": hits.plain,
    "hits-streamed": hits.streamed,
    "hits-large": hits.large,
    "misses": misses.measure,
}
