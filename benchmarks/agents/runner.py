"""Runs one program once, and counts what the proxy and the model saw of it."""

import asyncio
import contextlib
import os
import signal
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
        self.model.script, self.model.calls = partial(self.program.script, workspace), 0
        before = await _hits(self.origin)
        output = await self._output(workspace)
        return Ran(await _hits(self.origin) - before, self.model.calls, output)

    async def _output(self, workspace: Workspace) -> str:
        launch = self.program.launch(self.origin)
        for name, text in launch.home_files.items():
            (workspace.home / name).parent.mkdir(parents=True, exist_ok=True)
            (workspace.home / name).write_text(text)
        # The model's server tunnels nothing, so as a proxy it keeps the program on loopback.
        confined = dict.fromkeys(("http_proxy", "https_proxy"), self.model.origin) | {"no_proxy": "127.0.0.1"}
        process = await asyncio.create_subprocess_exec(
            self.executable,
            *launch.arguments,
            cwd=workspace.project,
            env=workspace.environment() | confined | launch.environment,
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
        if process.returncode:
            raise RunError(
                f"it ended with status {process.returncode}: {errors.decode(errors='replace')[-500:]}"
            )
        return output.decode(errors="replace")
