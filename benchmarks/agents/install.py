"""Installs each program in a folder of its own, once for each version."""

import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.agents.programs import Program


def installed(program: Program, root: Path) -> Path:
    """Its executable. Raises OSError or CalledProcessError."""
    folder, wanted = root.absolute() / program.name, " ".join(program.packages)
    if program.installer == "npm":
        binaries = folder / "node_modules" / ".bin"
        commands = [["npm", "install", "--no-audit", "--no-fund", "--prefix", str(folder), *program.packages]]
    else:
        binaries = folder / "bin"
        commands = [
            [sys.executable, "-m", "venv", str(folder)],
            [str(binaries / "pip"), "install", *program.packages],
        ]
    receipt = folder / "installed.txt"
    if not (receipt.exists() and receipt.read_text() == wanted):
        print(f"Installing {wanted}", file=sys.stderr, flush=True)
        for command in commands:
            subprocess.run(command, check=True, capture_output=True, text=True)
        receipt.write_text(wanted)
    if program.command == "node" and not (binaries / "node").exists():
        binaries.mkdir(exist_ok=True)
        (binaries / "node").symlink_to(shutil.which("node") or "node")
    return binaries / program.command
