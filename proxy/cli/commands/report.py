"""The `runic report` command."""

import sys
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import click

from proxy.cli import options
from proxy.cli.unmatched import nothing_matches
from proxy.errors import UsageError
from proxy.reports.summary import REPORT_GROUPINGS, report_csv
from proxy.util.files import replacing
from storage.interfaces import Store
from storage.location import Location
from storage.records import Filter


def _parse_month(text: str) -> tuple[int, int]:
    """Return the first millisecond of a UTC month, and that of the next."""
    try:
        first = datetime.strptime(text.strip(), "%Y-%m").replace(tzinfo=UTC)
    except ValueError:
        raise ValueError(f"{text!r} is not a month such as 2026-11") from None
    following = first.replace(year=first.year + first.month // 12, month=first.month % 12 + 1)
    return int(first.timestamp()) * 1000, int(following.timestamp()) * 1000


@click.command()
@options.store
@click.option("--month", type=options.Parser("YYYY-MM", _parse_month), help="Only this month, in UTC.")
@options.filters("since", "until", *options.EVENT_LABELS)
@click.option("--output", "-o", type=options.PATH, default=".", help="A file, or a folder to write it in.")
def report(store: Location, month: tuple[int, int] | None, where: Filter, output: Path) -> None:
    """Write one spreadsheet of the totals and their breakdowns, named after its period."""
    if month:
        if where.since_ms is not None or where.until_ms is not None:
            raise UsageError("give --month, or --since and --until, not both")
        where = replace(where, since_ms=month[0], until_ms=month[1])

    async def read(store: Store) -> tuple[str, bytes]:
        if not await store.ledger.totals(where):
            print(await nothing_matches(store, where), file=sys.stderr)
        return await report_csv(store, where, REPORT_GROUPINGS)

    name, text = options.with_store(store, read)
    path = output / name if output.is_dir() else output
    with replacing(path) as partial:
        partial.write_bytes(text)
    print(f"Wrote {path}")
