"""python -m benchmarks.agents"""

import asyncio
import contextlib
import subprocess
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

import click

from benchmarks.agents.frameworks import FRAMEWORKS
from benchmarks.agents.install import installed
from benchmarks.agents.learning import learn_framework, learn_without_preset
from benchmarks.agents.programs import PROGRAMS
from benchmarks.agents.runner import RunError
from benchmarks.agents.trials import Row, reruns
from benchmarks.launch import LaunchError


async def _rows(name: str, programs: Path, root: Path, count: int) -> AsyncIterator[Row]:
    if program := FRAMEWORKS.get(name):
        trials = [learn_framework(program, installed(program, programs), root, count)]
    else:
        program, executable = PROGRAMS[name], installed(PROGRAMS[name], programs)
        trials = [reruns(program, executable, root), learn_without_preset(program, executable, root)]
    for trial in trials:
        async for row in trial:
            yield row


async def _holds(name: str, rows: AsyncIterator[Row]) -> bool:
    held: list[bool] = []
    try:
        async for rerun, paid, requests, checks in rows:
            verdicts = "; ".join(check if ok else f"FAILED: {check}" for check, ok in checks.items())
            print(f"{name:13} {rerun:23} paid for {paid:2} of {requests:3}   {verdicts}", flush=True)
            held += checks.values()
    except (RunError, LaunchError, OSError, subprocess.CalledProcessError) as error:
        print(f"{name:13} FAILED: {error}", getattr(error, "stderr", "")[-500:])
        return False
    return all(held)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*PROGRAMS, *FRAMEWORKS]))
@click.option("--programs", type=Path, default=".venv-agents", help="Where to install them.")
@click.option(
    "--keep", type=Path, help="A new folder that keeps the projects, and the stores for `runic explain`."
)
@click.option("--reruns", "count", type=click.IntRange(1), default=10, help="Of each framework agent.")
def main(names: tuple[str, ...], programs: Path, keep: Path | None, count: int) -> None:
    """Rerun real programs in another folder on another day. The model is scripted, and nothing is paid."""
    if keep and keep.exists():
        raise click.BadParameter("it exists already", param_hint="--keep")
    with (
        contextlib.nullcontext(keep)
        if keep
        else tempfile.TemporaryDirectory(prefix="runic-agents-") as folder
    ):
        root = Path(folder).resolve()
        root.mkdir(parents=True, exist_ok=True)
        held = [
            asyncio.run(_holds(name, _rows(name, programs, root, count)))
            for name in names or (*PROGRAMS, *FRAMEWORKS)
        ]
    raise SystemExit(0 if all(held) else 1)


if __name__ == "__main__":
    main()
