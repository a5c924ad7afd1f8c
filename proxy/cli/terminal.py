"""Prints tables, questions and progress bars. What goes in a cell is text, never control codes."""

import contextlib
import shutil
import sys
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

import orjson
from tqdm import tqdm

from proxy.util.units import printable

PIPED_WIDTH = 400
UNFOLDED_WIDTH = len("2026-01-31T09:00:00Z")
GAP = 2


def print_json(value: object) -> None:
    print(orjson.dumps(value, option=orjson.OPT_INDENT_2).decode())


def confirm(question: str) -> bool:
    """Ask on standard output. Only a yes, in any letter case, counts."""
    print(f"{question} [y/N] ", end="", flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _display_width(text: str) -> int:
    return sum(
        2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text if not unicodedata.combining(c)
    )


class _Column:
    def __init__(self, heading: str, cells: list[str], is_text: bool) -> None:
        self.heading, self.cells, self.is_text = heading, cells, is_text
        self.width = max(map(_display_width, [heading, *cells]))
        self.least_width = min(UNFOLDED_WIDTH, self.width) if is_text else self.width

    def pad(self, text: str, width: int) -> str:
        spaces = " " * (width - _display_width(text))
        return text + spaces if self.is_text else spaces + text


def _split_to_fit(columns: list[_Column], width: int) -> list[list[_Column]]:
    """Make as few tables as fit the width, each with the first column."""
    first, *others = columns
    tables = [[first]]
    for column in others:
        needed = sum(each.least_width + GAP for each in tables[-1]) + column.least_width
        if len(tables[-1]) > 1 and needed > width:
            tables.append([first])
        tables[-1].append(column)
    return tables


def _format_table(columns: list[_Column], width: int) -> str:
    spare, widths = width + GAP - sum(column.least_width + GAP for column in columns), []
    for column in columns:
        extra = max(0, min(spare, column.width - column.least_width))
        widths.append(column.least_width + extra)
        spare -= extra
    rules = ["─" * each for each in widths]
    rows = [[column.heading for column in columns], rules, *zip(*(c.cells for c in columns), strict=True)]
    return "\n".join(
        (" " * GAP).join(map(_Column.pad, columns, line, widths)).rstrip()
        for row in rows
        for line in zip_longest(*map(_fold, row, widths), fillvalue="")
    )


def _fold(cell: str, width: int) -> list[str]:
    needed = _display_width(cell)
    return [cell] if needed <= width else textwrap.wrap(cell, width * len(cell) // needed)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, text_columns: int = 1) -> None:
    """Set the first `text_columns` left and the rest, being figures, right.

    Only long text is folded. Figures that do not fit side by side go on in another table below.
    """
    cells = [[f"{cell:,}" if isinstance(cell, int) else printable(str(cell)) for cell in row] for row in rows]
    columns = [
        _Column(heading, [row[index] for row in cells], index < text_columns)
        for index, heading in enumerate(headings)
    ]
    width = shutil.get_terminal_size((PIPED_WIDTH, 0)).columns
    print("\n\n".join(_format_table(some, width) for some in _split_to_fit(columns, width)))


@contextlib.contextmanager
def progress_bar(title: str, total: int | None) -> Iterator[Callable[..., Any]]:
    """Show a bar on standard error, if that is a terminal. Gives the function that advances it."""
    with tqdm(desc=title, total=total, unit="", leave=False, disable=None) as bar:
        yield bar.update
