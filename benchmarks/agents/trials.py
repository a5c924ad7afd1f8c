"""The reruns that each program is put through, and what must hold of them."""

from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.agents.model import Model
from benchmarks.agents.programs import INSPECT, Program
from benchmarks.agents.runner import Runner
from benchmarks.agents.workspace import FIRST_DAY, NEXT_DAY, RIGHT, SOURCE, Workspace
from benchmarks.launch import launched


class Row(NamedTuple):
    """One rerun."""

    rerun: str
    paid: int
    requests: int
    checks: dict[str, bool]
    """What was expected of it, and whether that held."""


Trial = Callable[[Runner, Path], AsyncIterator[Row]]


def _workspaces(root: Path) -> tuple[Workspace, Workspace, Workspace]:
    return (
        Workspace(root / "first", root / "home-1", FIRST_DAY),
        Workspace(root / "somewhere else" / "app.2", root / "home-2", NEXT_DAY),
        Workspace(root / "third", root / "home-3", NEXT_DAY, service_is_down=True),
    )


async def _without_rules(runner: Runner, root: Path) -> AsyncIterator[Row]:
    first, second, _ = _workspaces(root)
    await runner.run(first)
    ran = await runner.run(second)
    yield Row("without rules", ran.calls, ran.requests, {"calls the model": ran.calls > 0})


async def _agent(runner: Runner, root: Path) -> AsyncIterator[Row]:
    first, second, failing = _workspaces(root)
    paid = await runner.run(first)
    first.source.write_text(SOURCE)  # With the bug back in, an edit in the wrong folder would show.
    ran = await runner.run(second)
    checks = {
        "all hit": (ran.hits, ran.calls) == (paid.requests, 0),
        "fixes its own file": RIGHT in second.source.read_text(),
        "leaves the first alone": first.source.read_text() == SOURCE,
    }
    yield Row("with presets", ran.calls, ran.requests, checks)
    ran = await runner.run(failing)
    checks = {"misses only after the last test": (ran.hits, ran.calls) == (paid.requests - 1, 1)}
    yield Row("and a failing test", ran.calls, ran.requests, checks)


async def _eval(runner: Runner, root: Path) -> AsyncIterator[Row]:
    first, second, _ = _workspaces(root)
    paid, ran = await runner.run(first), await runner.run(second)
    checks = {
        "all hit": (ran.hits, ran.calls) == (paid.requests, 0),
        "same scores": ran.output == paid.output,
    }
    yield Row("with presets", ran.calls, ran.requests, checks)


async def reruns(program: Program, executable: Path, root: Path) -> AsyncIterator[Row]:
    """Each is in another folder, with another home folder, on another day."""
    trials: dict[str, tuple[Trial, list[str]]] = {
        "plain": (_without_rules, []),
        "presets": (_eval if program is INSPECT else _agent, ["--preset", f"{program.name},shell,today"]),
    }
    for name, (trial, flags) in trials.items():
        store = root / f"{program.name}-{name}.db"
        async with (
            Model().serving() as model,
            launched("--upstream", f"{model.origin}/api/v1", "--store", str(store), *flags) as proxy,
        ):
            async for row in trial(Runner(program, executable, proxy.origin, model), store.with_suffix("")):
                yield row
