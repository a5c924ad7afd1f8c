"""How much a new install takes on disk, with its dependencies and without bytecode."""

import asyncio
import sys

from benchmarks.throughput.bench import Bench, scratch
from benchmarks.throughput.errors import check
from benchmarks.throughput.rows import Row, Target, amount_row
from benchmarks.throughput.servers import PROJECT

TARGET = Target("at most", 70, "MiB")


async def measure(bench: Bench) -> list[Row]:
    with scratch() as folder:
        pip = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", folder),
            *("--constraint", PROJECT / "constraints.txt", PROJECT),
            stderr=asyncio.subprocess.DEVNULL,
        )
        check(await pip.wait() == 0, "pip could not install Runic")
        mib = sum(path.lstat().st_blocks * 512 for path in folder.rglob("*")) / 2**20
    return [amount_row("Installed size, without bytecode", f"{mib:.1f} MiB", mib, TARGET)]
