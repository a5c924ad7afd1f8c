"""Tables and progress bars. What goes in a cell is text, never markup or control codes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import orjson
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from proxy.util.units import printable

PIPED_WIDTH = 400
UNFOLDED_WIDTH = len("2026-01-31T09:00:00Z")
GAP = 2
"""Between the columns of a table that is short of room. One that is not has a space more."""


def print_json(value: object) -> None:
    print(orjson.dumps(value, option=orjson.OPT_INDENT_2).decode())


class _Column(NamedTuple):
    heading: str
    cells: list[str]
    is_text: bool

    def widest(self) -> int:
        return max(map(cell_len, [*self.heading.split(), *self.cells]), default=0)

    def folds(self) -> bool:
        return self.is_text and self.widest() > UNFOLDED_WIDTH

    def least(self) -> int:
        return UNFOLDED_WIDTH if self.folds() else self.widest()


def _tables(columns: list[_Column], width: int) -> list[list[_Column]]:
    """As few as fit the width, each with the first column."""
    first, *others = columns
    tables = [[first]]
    for column in others:
        if len(tables[-1]) > 1 and sum(each.least() + GAP for each in tables[-1]) + column.least() > width:
            tables.append([first])
        tables[-1].append(column)
    return tables


def _table(columns: list[_Column], width: int) -> Table:
    roomy = sum(max(column.widest(), len(column.heading)) + GAP + 1 for column in columns) <= width
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=not roomy)
    for column in columns:
        table.add_column(
            column.heading,
            justify="left" if column.is_text else "right",
            overflow="fold",
            width=None if roomy or column.folds() else column.widest(),
        )
    for row in zip(*(column.cells for column in columns), strict=True):
        table.add_row(*map(Text, row))
    return table


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, text_columns: int = 1) -> None:
    """The first `text_columns` are set left, and the rest, being figures, right.

    Only long text is folded. Figures that do not fit side by side go on in another table below.
    """
    cells = [[f"{cell:,}" if isinstance(cell, int) else printable(str(cell)) for cell in row] for row in rows]
    columns = [
        _Column(heading, [row[index] for row in cells], index < text_columns)
        for index, heading in enumerate(headings)
    ]
    console = Console()
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    for index, some in enumerate(_tables(columns, console.width)):
        if index:
            console.print()
        console.print(_table(some, console.width))


def progress() -> Progress:
    """On standard error, and only if that is a terminal."""
    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False)
