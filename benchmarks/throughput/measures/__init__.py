"""The measures by name, in the order of the table."""

from collections.abc import Awaitable, Callable

from benchmarks.throughput.bench import Bench
from benchmarks.throughput.measures import (
    cold,
    conversation,
    deletion,
    disk,
    embeddings,
    first_byte,
    hits,
    install,
    memory,
    misses,
    postgres,
    presets,
    reach_back,
    refusals,
    runs,
    scaling,
    search,
    stall,
    start,
    summary,
)
from benchmarks.throughput.rows import Row

MEASURES: dict[str, Callable[[Bench], Awaitable[list[Row]]]] = {
    "hits": hits.plain,
    "hits-streamed": hits.streamed,
    "hits-large": hits.large,
    "presets": presets.measure,
    "reach-back": reach_back.measure,
    "cold": cold.measure,
    "misses": misses.measure,
    "first-byte": first_byte.measure,
    "summary": summary.measure,
    "memory": memory.measure,
    "start": start.measure,
    "install": install.measure,
    "disk": disk.measure,
    "conversation": conversation.measure,
    "reindex": embeddings.reindex,
    "vectors": embeddings.stored_batch,
    "refusals": refusals.measure,
    "runs": runs.measure,
    "search": search.measure,
    "delete": deletion.measure,
    "stall": stall.measure,
    "scaling": scaling.measure,
    "postgres": postgres.measure,
}
