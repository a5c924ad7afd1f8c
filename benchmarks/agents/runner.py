"""Runs one program once, and counts what the proxy and the model saw of it."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import aiohttp

from benchmarks.agents.model import Model
from benchmarks.agents.programs import Program
from benchmarks.agents.workspace import Workspace

PATIENCE_S = 300


class RunError(Exception):
    """A program did not come to a good end."""


class Ended(NamedTuple):
    """How a process ended, and how many of its requests reached the model."""

    status: int
    calls: int
    output: str
    errors: str


class Ran(NamedTuple):
    """What one run did."""

    hits: int
    calls: int
    """The requests that reached the model."""
    output: str

    @property
    def requests(self) -> int:
        return self.hits + self.calls


async def _hits(origin: str) -> int:
    async with aiohttp.request("GET", f"{origin}/summary", raise_for_status=True) as reply:
        return int((await reply.json())["hits"])


class Runner(NamedTuple):
    """A program, and the proxy and the model behind it."""

    program: Program
    executable: Path
    origin: str
    model: Model

    async def run(self, workspace: Workspace) -> Ran:
        workspace.create()
        before = await _hits(self.origin)
        ended = await self.execute(workspace)
        if ended.status:
            raise RunError(f"it ended with status {ended.status}: {ended.errors[-500:]}")
        return Ran(await _hits(self.origin) - before, ended.calls, ended.output)

    async def execute(
        self, workspace: Workspace, wrapper: Sequence[str] = (), arguments: Sequence[str] = ()
    ) -> Ended:
        self.model.script, self.model.calls = partial(self.program.script, workspace), 0
        launch = self.program.launch(self.origin)
        for name, text in launch.home_files.items():
            (workspace.home / name).parent.mkdir(parents=True, exist_ok=True)
            (workspace.home / name).write_text(text)
        # The model's server tunnels nothing, so as a proxy it keeps the program on loopback.
        confined = dict.fromkeys(("http_proxy", "https_proxy"), self.model.origin) | {"no_proxy": "127.0.0.1"}
        modules = {"NODE_PATH": str(self.executable.parents[1])}
        process = await asyncio.create_subprocess_exec(
            *wrapper,
            self.executable,
            *launch.arguments,
            *arguments,
            cwd=workspace.project,
            env=workspace.environment() | confined | modules | launch.environment,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
        try:
            output, errors = await asyncio.wait_for(process.communicate(launch.typed.encode()), PATIENCE_S)
        except TimeoutError:
            raise RunError(f"it did not end within {PATIENCE_S} s") from None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        texts = (text.decode(errors="replace") for text in (output, errors))
        return Ended(await process.wait(), self.model.calls, *texts)
