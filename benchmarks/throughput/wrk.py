"""One burst of load from wrk."""

import asyncio
import contextlib
import signal
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from benchmarks.throughput.bench import CONNECTIONS, PATIENCE_S, Bench, scratch
from benchmarks.throughput.errors import BenchError, check
from benchmarks.throughput.servers import Server
from benchmarks.throughput.traffic import API_KEY, PATH, Shape

SCRIPT = Path(__file__).with_name("load.lua")


@dataclass(frozen=True)
class Load:
    """It lasts one round, unless it has a `limit` or something to do `meanwhile`."""

    shape: Shape
    numbers: range
    cycle: bool = True
    """Go round the numbers, or else send each once at most."""
    limit: int | None = None
    """Stop at about this many requests."""
    meanwhile: Callable[[], Awaitable[object]] | None = None
    """Stop when this returns."""
    connections: int = CONNECTIONS


class Burst(NamedTuple):
    answered: int
    sent: int
    """More than were answered: wrk hangs up on its last requests."""
    seconds: float
    longest_wait_s: float
    server_cpu_s: float

    @property
    def rate(self) -> float:
        """Requests cut off at the end count as half done, or a slow server would look slower still."""
        return (self.answered + self.sent) / 2 / self.seconds


async def _line(output: asyncio.StreamReader, word: bytes) -> list[bytes]:
    last = b""
    async for last in output:
        if last.startswith(word):
            return last.split()[1:]
    raise BenchError(f"wrk stopped early: {last.decode().strip()}")


async def drive(bench: Bench, server: Server, load: Load) -> Burst:
    """Fails on any error status or broken connection."""
    seconds = PATIENCE_S if load.limit or load.meanwhile else bench.plan.seconds
    with scratch() as folder:
        (folder / "template").write_bytes(server.reword(load.shape.template()))
        wrk = await asyncio.create_subprocess_exec(
            *bench.pinned(server=False),
            *("wrk", "-t1", f"-c{load.connections}", f"-d{seconds}", "--timeout", "60", "-s", SCRIPT),
            *("-H", f"Authorization: Bearer {API_KEY}", "-H", "Content-Type: application/json"),
            *(server.origin + PATH, "--", folder / "template"),
            *(str(load.numbers.start), str(len(load.numbers))),
            *("cycle" if load.cycle else "once", str(load.limit or 0)),
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        assert wrk.stdout is not None
        try:
            cpu_before = server.cpu_s()
            await _line(wrk.stdout, b"started")
            if load.limit or load.meanwhile:
                await (load.meanwhile() if load.meanwhile else _line(wrk.stdout, b"enough"))
                wrk.send_signal(signal.SIGINT)
            answered, us, refused, broken, longest_us, sent = map(int, await _line(wrk.stdout, b"result"))
        finally:
            with contextlib.suppress(ProcessLookupError):
                wrk.kill()
            await wrk.wait()
    check(not refused, f"{server.name} gave {refused:,} answers with an error status")
    check(not broken, f"{broken:,} connections to {server.name} broke or timed out")
    check(load.cycle or sent <= len(load.numbers), "wrk ran out of different requests")
    await server.settle()
    return Burst(answered, sent - 1, us / 1e6, longest_us / 1e6, server.cpu_s() - cpu_before)
