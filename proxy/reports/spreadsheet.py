"""CSV that a spreadsheet reads as data, and never runs."""

import csv
import io
from collections.abc import Iterable


def _cell(value: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and (
        value.lstrip().startswith(tuple("=+-@＝＋－＠")) or value[:1] in tuple("\t\r\n'")
    ):
        return f"'{value}"
    return value


def csv_of(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    # Every cell is quoted, so that a semicolon cannot start a cell where that is the separator.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode()
