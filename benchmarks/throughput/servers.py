"""The proxy and its yardsticks, each a process of its own on the servers' core."""

import asyncio
import contextlib
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.launch import launched
from benchmarks.ports import free_port
from benchmarks.throughput.bench import PATIENCE_S, Bench, scratch
from benchmarks.throughput.errors import BenchError

RUNIC, BARE, RELAY = "Runic", "bare aiohttp", "bare relay"
STOP_S = 5.0
QUIET_S = 0.1
PROJECT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Server:
    name: str
    origin: str
    process: psutil.Process
    has_ledger: bool = False
    reword: Callable[[bytes], bytes] = bytes
    """Changes a request's body to what this server needs in order to cache it."""

    def cpu_s(self) -> float:
        family = (self.process, *self.process.children(recursive=True))
        return sum(times.user + times.system for times in (process.cpu_times() for process in family))

    def memory_bytes(self) -> int:
        return self.process.memory_info().rss

    async def settle(self) -> None:
        """Wait out the work that a load left behind, which would slow the next server on the core."""
        for _ in range(round(STOP_S / QUIET_S)):
            before = self.cpu_s()
            await asyncio.sleep(QUIET_S)
            if self.cpu_s() - before < QUIET_S / 20:
                return


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _direct(env: Mapping[str, str]) -> dict[str, str]:
    """Loopback traffic must not take a detour through the user's HTTP proxy."""
    return {**env, "no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}


@contextlib.asynccontextmanager
async def spawned(
    bench: Bench, name: str, port: int, command: Sequence[str], cwd: Path, env: Mapping[str, str] = os.environ
) -> AsyncIterator[Server]:
    with scratch() as folder, (folder / "log").open("w+") as log:
        process = await asyncio.create_subprocess_exec(
            *bench.pinned(server=True),
            *command,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=cwd,
            env=_direct(env),
            start_new_session=True,
        )
        try:
            async with asyncio.timeout(PATIENCE_S):
                while not _listens(port):
                    if process.returncode is not None:
                        log.seek(0)
                        raise BenchError(f"{name} did not start: {log.read()[-300:].strip()}")
                    await asyncio.sleep(0.002)
            yield Server(name, f"http://127.0.0.1:{port}", psutil.Process(process.pid))
        finally:
            with contextlib.suppress(ProcessLookupError, TimeoutError):
                process.terminate()
                await asyncio.wait_for(process.wait(), STOP_S)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()


def _bare(bench: Bench, name: str, role: str) -> contextlib.AbstractAsyncContextManager[Server]:
    port = free_port()
    command = [sys.executable, "-m", "benchmarks.throughput.bare", str(port), role]
    return spawned(bench, name, port, command, PROJECT)


def bare_handler(bench: Bench, *, stream: bool = False) -> contextlib.AbstractAsyncContextManager[Server]:
    return _bare(bench, BARE, "stream" if stream else "plain")


def bare_relay(bench: Bench) -> contextlib.AbstractAsyncContextManager[Server]:
    return _bare(bench, RELAY, bench.upstream.origin)


def base_url(origin: str) -> str:
    return f"{origin}/v1"


@contextlib.asynccontextmanager
async def runic(
    bench: Bench,
    store: Path | str | None = None,
    *,
    upstream: str | None = None,
    name: str = RUNIC,
    more: Sequence[str] = (),
) -> AsyncIterator[Server]:
    """On default settings: a new SQLite file and the instant upstream, unless others are named."""
    with scratch() as folder:
        flags = ["--store", str(store or folder / "runic.db"), *more]
        flags += ["--upstream", base_url(upstream or bench.upstream.origin)]
        async with launched(*flags, env=_direct({}), prefix=bench.pinned(server=True)) as running:
            yield Server(name, running.origin, psutil.Process(running.process.pid), has_ledger=True)
