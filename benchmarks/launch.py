"""Starts `runic serve` as a process of its own, for benchmarks and tests."""

import asyncio
import contextlib
import os
import re
import sys
from collections import deque
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass

START_S = 60.0
STOP_S = 40.0
_BASE_URL = re.compile(r"(http://[^\s\"]+)/api/v1")


class LaunchError(Exception):
    pass


@dataclass(frozen=True)
class Running:
    origin: str
    process: asyncio.subprocess.Process
    log: deque[str]
    """Its latest lines, from standard output and standard error."""


async def _collect(output: asyncio.StreamReader, log: deque[str]) -> None:
    async for line in output:
        log.append(line.decode(errors="replace").rstrip())


@contextlib.asynccontextmanager
async def launched(
    *serve_args: str, env: Mapping[str, str] | None = None, prefix: Sequence[str] = ()
) -> AsyncIterator[Running]:
    """On a free port unless the arguments name one, and with none of the user's RUNIC_ variables."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("RUNIC_")}
    process = await asyncio.create_subprocess_exec(
        *prefix,
        # -P: a folder called `proxy` in the working directory is not ours.
        *(sys.executable, "-P", "-m", "proxy", "serve", "--port", "0", *serve_args),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        env=inherited | dict(env or {}),
        limit=2**24,
    )
    assert process.stdout is not None
    log: deque[str] = deque(maxlen=1000)
    collector = None
    try:
        origin = None
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(START_S):
                while origin is None and (line := (await process.stdout.readline()).decode(errors="replace")):
                    log.append(line.rstrip())
                    origin = _BASE_URL.search(line) if "serving" in line else None
        if origin is None:
            raise LaunchError(log[-1] if log else "runic serve did not start")
        collector = asyncio.create_task(_collect(process.stdout, log))
        yield Running(origin[1], process, log)
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.terminate()
            try:
                await asyncio.wait_for(process.wait(), STOP_S)
            except TimeoutError:
                process.kill()
        await process.wait()
        if collector:
            await collector
