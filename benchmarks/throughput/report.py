"""The result as a table, for a terminal or for the docs."""

import os
import platform
import re
import sqlite3
from collections.abc import Sequence
from dataclasses import astuple
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.throughput.bench import CONNECTIONS, Bench
from benchmarks.throughput.rows import Row
from proxy.cli.terminal import print_table

HEADINGS = ("Measure", "Figures", "Ratio (range)", "Target", "Result")


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return model[1] if model else platform.machine()


def setting(bench: Bench) -> str:
    """The hardware, the versions and the method, in a line."""
    versions = {
        "Runic": version("runic-proxy"),
        "Python": platform.python_version(),
        "aiohttp": version("aiohttp"),
        "uvloop": version("uvloop"),
        "SQLite": sqlite3.sqlite_version,
    } | bench.versions
    memory_gib = psutil.virtual_memory().total / 2**30
    cores = (
        "servers on one core, load and upstream on another" if bench.cores else "no process pinned to a core"
    )
    return (
        f"{_processor()}, {os.cpu_count()} cores, {memory_gib:.0f} GiB, {platform.system()}; "
        f"{', '.join(f'{name} {number}' for name, number in versions.items())}. "
        f"Rates are medians of interleaved rounds ({bench.plan.rounds} × {bench.plan.seconds} s) of wrk "
        f"with {CONNECTIONS} connections over {bench.plan.hot_entries:,} entries; {cores}."
    ) + "".join(f" {note}" for note in bench.notes)


def show(rows: Sequence[Row], bench: Bench) -> None:
    print_table(HEADINGS, map(astuple, rows), text_columns=len(HEADINGS))
    print(f"\n{setting(bench)}")


def markdown(rows: Sequence[Row], bench: Bench) -> str:
    lines = [HEADINGS, ["---"] * len(HEADINGS), *map(astuple, rows)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines) + f"\n{setting(bench)}\n"
