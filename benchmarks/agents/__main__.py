"""python -m benchmarks.agents"""

import asyncio
import contextlib
import subprocess
import tempfile
from pathlib import Path

import click

from benchmarks.agents.install import installed
from benchmarks.agents.programs import PROGRAMS, Program
from benchmarks.agents.runner import RunError
from benchmarks.agents.trials import reruns
from proxy.server.launch import LaunchError


async def _holds(program: Program, programs: Path, root: Path) -> bool:
    held: list[bool] = []
    try:
        async for rerun, ran, checks in reruns(program, installed(program, programs), root):
            verdicts = "; ".join(check if ok else f"FAILED: {check}" for check, ok in checks.items())
            print(
                f"{program.name:12} {rerun:19} {ran.hits:2} of {ran.requests:2} hit   {verdicts}", flush=True
            )
            held += checks.values()
    except (RunError, LaunchError, OSError, subprocess.CalledProcessError) as error:
        print(f"{program.name:12} FAILED: {error}", getattr(error, "stderr", "")[-500:])
        return False
    return all(held)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(PROGRAMS)))
@click.option("--programs", type=Path, default=".venv-agents", help="Where to install them.")
@click.option(
    "--keep", type=Path, help="A new folder that keeps the projects, and the stores for `runic explain`."
)
def main(names: tuple[str, ...], programs: Path, keep: Path | None) -> None:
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
        held = [asyncio.run(_holds(PROGRAMS[name], programs, root)) for name in names or PROGRAMS]
    raise SystemExit(0 if all(held) else 1)


if __name__ == "__main__":
    main()
