"""`python -m benchmarks.throughput`"""

import asyncio
import os
import resource
import shutil
import signal
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import aiohttp
import click
import psutil

from benchmarks.launch import LaunchError
from benchmarks.throughput import report
from benchmarks.throughput.bench import QUICK, Bench, Cores, Plan, set_up
from benchmarks.throughput.chart import chart
from benchmarks.throughput.errors import AbsentError, BenchError
from benchmarks.throughput.measures import MEASURES
from benchmarks.throughput.rows import Row, Verdict
from proxy.server import loop
from storage.interfaces import StoreError

EXIT_FAILED, EXIT_CANNOT_RUN, EXIT_INTERRUPTED = 1, 2, 130
OPEN_FILES = 8192
_BREAKS = (BenchError, LaunchError, StoreError, aiohttp.ClientError, psutil.Error, OSError, EOFError)


async def take(bench: Bench, name: str) -> list[Row]:
    """A measure that fails costs only its own rows."""
    bench.say(name)
    try:
        return await MEASURES[name](bench)
    except AbsentError as absence:
        row = Row(name, str(absence), "", "", Verdict.SKIPPED)
    except _BREAKS as error:
        row = Row(name, str(error) or type(error).__name__, "", "", Verdict.FAILED)
    bench.say(f"  {row.verdict}: {row.figures}")
    return [row]


async def _run(plan: Plan, cores: Cores | None, names: Sequence[str]) -> tuple[list[Row], Bench]:
    task = asyncio.current_task()
    assert task is not None
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Only once: a second Ctrl-C must not cut the clean-up short.
        asyncio.get_running_loop().add_signal_handler(stop, lambda: task.cancelling() or task.cancel())
    async with set_up(plan, cores) as bench:
        rows = [row for name in names for row in await take(bench, name)]
        bench.say("done")
        return rows, bench


def _names(only: str | None) -> list[str]:
    names = list(dict.fromkeys((only or "").lower().replace(",", " ").split())) or list(MEASURES)
    if unknown := [name for name in names if name not in MEASURES]:
        raise click.BadParameter(f"{unknown[0]!r} is none of {', '.join(MEASURES)}.", param_hint="--only")
    return names


def _writable(text: str) -> Path:
    file = Path(text)
    if file.is_dir() or not os.access(file.parent, os.W_OK):
        raise click.BadParameter(f"cannot write a file named {file.name} in the folder {file.parent}.")
    return file


def _runnable(program: str) -> str:
    if not shutil.which(program):
        raise click.BadParameter(f"{program} is not a program; name the one in its environment's bin folder.")
    return program


def _prepare_process() -> Cores | None:
    """Children inherit both: the load's core, and enough sockets for the live streams."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(OPEN_FILES, hard)), hard))
    if cores := Cores.choose():
        os.sched_setaffinity(0, {cores.load})
    return cores


@click.command()
@click.option("--only", metavar="NAME,…", help=f"Some of: {', '.join(MEASURES)}.")
@click.option("--rounds", type=click.IntRange(1), help=f"Default {Plan.rounds}.")
@click.option("--seconds", type=click.IntRange(1), help=f"Of each server's turn. Default {Plan.seconds}.")
@click.option("--quick", is_flag=True, help="Small sizes and one short round: a try-out, not a result.")
@click.option("--litellm", metavar="PATH", type=_runnable, help="The litellm program, if it is not on PATH.")
@click.option("--markdown", metavar="FILE", type=_writable, help="Write the table here too.")
@click.option("--chart", "chart_file", metavar="FILE", type=_writable, help="Draw hits/s here, as SVG.")
def throughput(
    only: str | None,
    rounds: int | None,
    seconds: int | None,
    quick: bool,
    litellm: str | None,
    markdown: Path | None,
    chart_file: Path | None,
) -> int:
    """Measure the proxy against its targets, on loopback.

    The exit status is 1 if a check failed. A missed target is shown, and is no failure.
    """
    names = _names(only)
    if not shutil.which("wrk"):
        _complain("wrk is not installed; it is the package `wrk` in apt and Homebrew.")
        return EXIT_CANNOT_RUN
    plan = QUICK if quick else Plan()
    plan = replace(plan, rounds=rounds or plan.rounds, seconds=seconds or plan.seconds, litellm=litellm)
    try:
        rows, bench = loop.run(_run(plan, _prepare_process(), names))
    except asyncio.CancelledError:
        return EXIT_INTERRUPTED
    report.show(rows, bench)
    if markdown:
        markdown.write_text(report.markdown(rows, bench), encoding="utf-8")
    if chart_file and bench.hit_rates:
        chart_file.write_text(chart(bench.hit_rates), encoding="utf-8")
    elif chart_file:
        _complain("no chart was drawn, since no hits measure gave figures.")
    return EXIT_FAILED if any(row.verdict is Verdict.FAILED for row in rows) else 0


def _complain(message: str) -> None:
    print(f"bench: {message}", file=sys.stderr)


def main() -> None:
    try:
        status = throughput(prog_name="python -m benchmarks.throughput", standalone_mode=False)
    except click.ClickException as error:
        _complain(error.format_message())
        status = EXIT_CANNOT_RUN
    sys.exit(status)
