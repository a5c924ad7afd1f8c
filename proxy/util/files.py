"""Writes a file so that nobody ever sees half of it."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from proxy.errors import UsageError


@contextlib.contextmanager
def replace_file(target: Path, mode: int = 0o600) -> Iterator[Path]:
    """Yield an empty file, which takes the target's place if the block succeeds."""
    target = target.resolve()
    if not target.parent.is_dir():
        raise UsageError(f"there is no folder {target.parent}")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".runic-") as folder:
        partial = Path(folder) / "partial"
        partial.touch(mode)
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(target)
