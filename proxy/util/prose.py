"""Prints sentences for people. A terminal would break a long line anywhere, even inside a number."""

import shutil
import sys
import textwrap
from typing import TextIO

from proxy.util.units import printable


def print_prose(*lines: str, file: TextIO | None = None) -> None:
    """Print lines without control codes, and on a terminal break them between words."""
    file, width = file or sys.stdout, shutil.get_terminal_size().columns
    for line in map(printable, lines):
        wrapped = textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False)
        print("\n".join(wrapped) if file.isatty() else line, file=file)
