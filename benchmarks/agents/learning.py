"""Puts a program through one paid run, `runic learn` and reruns, as a user would, with no preset."""

import shutil
import sys
import tomllib
from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks.agents.frameworks import TURNS, TURNS_BEFORE_THE_SECOND_CHECK, is_right
from benchmarks.agents.model import Model
from benchmarks.agents.programs import Program
from benchmarks.agents.runner import Ended, RunError, Runner
from benchmarks.agents.trials import Row
from benchmarks.agents.workspace import FIRST_DAY, NEXT_DAY, Workspace

RULES = "runic.toml"


class Project:
    """One program with a store of its own. Each folder that it runs in gets the rules learned so far."""

    def __init__(self, runner: Runner, root: Path, *arguments: str, rules_apart: bool = False) -> None:
        """`rules_apart` keeps the file out of the project, for a program that lists the files there."""
        self._runner = runner
        self._root = root
        self._arguments = arguments
        self._rules_apart = rules_apart
        self.rules = ""

    def workspace(self, number: int, *, service_is_down: bool = False) -> Workspace:
        day = NEXT_DAY._replace(days_ahead=37 * number) if number else FIRST_DAY
        return Workspace(self._root / f"copy-{number}", self._root / f"home-{number}", day, service_is_down)

    async def runic(self, workspace: Workspace, *command: str) -> Ended:
        for folder in (workspace.project, workspace.home):
            shutil.rmtree(folder, ignore_errors=True)
        workspace.create()
        (file := (self._root if self._rules_apart else workspace.project) / RULES).write_text(self.rules)
        flags = ["--store", str(self._root / "runic.db"), "--upstream", f"{self._runner.model.origin}/api/v1"]
        flags += ["--config", str(file)] * self._rules_apart
        wrapper = [sys.executable, "-P", "-m", "proxy", *command, *flags, "--"]
        ended = await self._runner.execute(workspace, wrapper, self._arguments)
        self.rules = file.read_text()
        return ended

    async def run(self, workspace: Workspace) -> Ended:
        if (ended := await self.runic(workspace, "run")).status:
            raise RunError(f"it ended with status {ended.status}: {ended.errors[-1500:]}")
        return ended


async def _framework(project: Project, form: str, reruns: int) -> AsyncIterator[Row]:
    """Learn on the day and in the folder of the paid run, where neither is seen to change."""
    paid = await project.run(project.workspace(0))
    yield Row(f"{form}: first run", paid.calls, TURNS, {"pays, and is right": is_right(paid.output)})
    learned = await project.runic(project.workspace(0), "learn", "--yes")
    if learned.status:
        raise RunError(f"learn ended with status {learned.status}: {learned.errors[-1500:]}")
    yield Row(f"{form}: learn", learned.calls, TURNS, {"is free": learned.calls == 0})
    later = [await project.run(project.workspace(number)) for number in range(1, reruns + 1)]
    calls = sum(ended.calls for ended in later)
    checks = {"all free": calls == 0, "all right": all(is_right(ended.output) for ended in later)}
    yield Row(f"{form}: {reruns} reruns", calls, reruns * TURNS, checks)

    failing, rules = project.workspace(reruns + 1, service_is_down=True), project.rules
    refusal = await project.runic(failing, "learn", "--yes")
    refused = (refusal.status, refusal.calls, project.rules) == (1, 0, rules)
    ended = await project.run(failing)
    checks = {
        "learn refuses to hide it": refused,
        "misses from there on": ended.calls == TURNS - TURNS_BEFORE_THE_SECOND_CHECK,
        "is right": is_right(ended.output),
    }
    yield Row(f"{form}: a check fails", ended.calls, TURNS, checks)


async def learn_framework(program: Program, executable: Path, root: Path, reruns: int) -> AsyncIterator[Row]:
    for form in ("plain", "streamed"):
        async with Model().serving() as model:
            runner = Runner(program, executable, model.origin, model)
            async for row in _framework(Project(runner, root / f"{program.name}-{form}", form), form, reruns):
                yield row


async def learn_without_preset(program: Program, executable: Path, root: Path) -> AsyncIterator[Row]:
    """Report how far learned rules take a program that has a preset. Learning must be free."""
    async with Model().serving() as model:
        runner = Runner(program, executable, model.origin, model)
        project = Project(runner, root / f"{program.name}-learned", rules_apart=True)
        paid = await project.run(project.workspace(0))
        learned = await project.runic(project.workspace(1), "learn", "--yes")
        ended = await project.run(project.workspace(2))
        title = "learned, but stopped" if learned.status else "with learned rules"
        if presets := tomllib.loads(project.rules).get("preset"):
            title = f"learned, with {','.join(presets)}"
        yield Row(title, ended.calls, paid.calls, {"learning is free": learned.calls == 0})
