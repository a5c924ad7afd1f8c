"""What the measures of one run share."""

import contextlib
import os
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import aiohttp

from benchmarks.throughput.traffic import API_KEY, MB
from benchmarks.throughput.upstream import Upstream, instant_upstream

CONNECTIONS = 32
PATIENCE_S = 300
"""The longest that any one request, load or start may take."""

T = TypeVar("T")


@dataclass(frozen=True)
class Plan:
    rounds: int = 9
    seconds: int = 1
    hot_entries: int = 1000
    cold_entries: int = 100_000
    ledger_events: int = 10_000_000
    live_streams: int = 1000
    many_hits: int = 1_000_000
    file_bytes: int = 1000 * MB
    huge_request_bytes: int = 50 * MB
    chunks: int = 2569
    litellm: str | None = None
    indexers: Path = Path(sys.prefix, "indexers", "bin", "python")
    """The Python of an environment that has LangChain and LlamaIndex."""
    tensorzero: Path = Path(sys.prefix, "tensorzero", "bin", "python")
    """The Python of an environment that has TensorZero."""

    @property
    def long_rounds(self) -> int:
        """For measures whose rounds last as long as their work takes."""
        return min(self.rounds, 3)


QUICK = Plan(1, 1, 100, 5000, 200_000, 100, 20_000, 50 * MB, 5 * MB, 600)


class Cores(NamedTuple):
    servers: int
    load: int

    @classmethod
    def choose(cls) -> "Cores | None":
        """None where processes cannot be pinned apart."""
        usable = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
        return cls(usable[-1], usable[0]) if len(usable) > 1 else None


@dataclass
class Bench:
    plan: Plan
    cores: Cores | None
    upstream: Upstream
    client: aiohttp.ClientSession
    until_the_end: contextlib.AsyncExitStack
    versions: dict[str, str] = field(default_factory=dict)
    """Of the other programs that took part."""
    notes: list[str] = field(default_factory=list)
    """Sentences for under the table."""
    hit_rates: dict[str, dict[str, float]] = field(default_factory=dict)
    """For the chart: by kind of request, then by server."""
    _started: float = field(default_factory=time.monotonic)
    _next_number: int = 0
    _made: dict[object, Any] = field(default_factory=dict)

    def say(self, progress: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
        print(f"{minutes:2}:{seconds:02}  {progress}", file=sys.stderr, flush=True)

    def pinned(self, *, server: bool) -> list[str]:
        """What to put before a command."""
        if self.cores is None:
            return []
        return ["taskset", "-c", str(self.cores.servers if server else self.cores.load)]

    def new_numbers(self, count: int) -> range:
        """For requests that no server has seen."""
        self._next_number += count
        return range(self._next_number - count, self._next_number)

    async def once(self, make: "Callable[[Bench], Awaitable[T]]") -> T:
        """For what is slow to make and serves several measures."""
        if make not in self._made:
            self._made[make] = await make(self)
        made: T = self._made[make]
        return made


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="runic-bench-") as folder:
        yield Path(folder)


def bytes_in(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())


@contextlib.asynccontextmanager
async def set_up(plan: Plan, cores: Cores | None) -> AsyncIterator[Bench]:
    async with (
        instant_upstream() as upstream,
        aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=PATIENCE_S),
            headers={"Authorization": f"Bearer {API_KEY}", "Content-Type": "application/json"},
        ) as client,
        contextlib.AsyncExitStack() as until_the_end,
    ):
        yield Bench(plan, cores, upstream, client, until_the_end)
