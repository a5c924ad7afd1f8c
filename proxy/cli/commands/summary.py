"""The `runic summary` command."""

import sys

import click

from proxy.cli import options
from proxy.cli.terminal import print_json, print_table
from proxy.cli.unmatched import nothing_matches
from proxy.errors import UsageError
from proxy.reports.fields import Field, share_saved
from proxy.reports.summary import Grouped, Summary, footnotes, parse_field
from proxy.util.prose import print_prose
from proxy.util.units import show_usd
from storage.interfaces import Store
from storage.location import Location
from storage.records import Filter, Grouping, Totals

_HEADINGS = ("Hits", "Misses", "Tokens spent", "Tokens saved", "% of tokens saved", "Spent", "Saved")


def _dollars(nano_usd: int, unknown_calls: int) -> str:
    """Show a sum so that an unknown cost reads neither as free nor as complete."""
    if not unknown_calls:
        return show_usd(nano_usd)
    return f"{show_usd(nano_usd)} + unknown" if nano_usd else "unknown"


def _row(name: str, totals: Totals) -> tuple[object, ...]:
    return (
        name,
        totals.hits,
        totals.misses,
        totals.tokens_spent,
        totals.tokens_saved,
        f"{share_saved(totals.tokens_saved, totals.tokens_spent):.1%}",
        _dollars(totals.spent_nano_usd, totals.unknown_cost),
        _dollars(totals.saved_nano_usd, totals.unknown_saved_cost),
        show_usd(totals.list_price_spent_nano_usd),
        show_usd(totals.list_price_saved_nano_usd),
    )


def _print_table(report: Summary) -> None:
    total = report.total()
    headings = [report.by.title() if report.by else "", *_HEADINGS]
    if total.list_price_spent_nano_usd or total.list_price_saved_nano_usd:
        headings += ["Spent at list price", "Saved at list price"]
    rows = [*(_row(key or "(none)", totals) for key, totals in report.groups()), _row("Total", total)]
    print_table(headings, [row[: len(headings)] for row in rows])
    for note in footnotes(total):
        print_prose("", note)


@click.command()
@options.store
@click.option("--by", type=options.one_of(Grouping), help="One row for each.")
@options.filters("since", "until", *options.EVENT_LABELS)
@click.option(
    "--sort",
    "field",
    type=options.Parser("FIELD", parse_field),
    help="Largest rows first, as by costSpentUsd.",
)
@click.option("--limit", type=click.IntRange(1), help="At most so many rows.")
@click.option("--format", "form", type=options.one_of(("table", "csv", "json")), default="table")
@options.as_json
def summary(
    store: Location,
    by: Grouping | None,
    where: Filter,
    field: Field | None,
    limit: int | None,
    form: str,
    as_json: bool,
) -> None:
    """Show what was spent and saved."""
    if (field or limit) and not by:
        raise UsageError("--sort and --limit choose among rows; add --by")
    if as_json and form == "csv":
        raise UsageError("give --json or --format csv, not both")

    async def read(store: Store) -> Grouped:
        grouped = await store.ledger.totals(where, by)
        if not grouped and where != Filter():
            print(await nothing_matches(store, where), file=sys.stderr)
        return grouped

    report = Summary(options.with_store(store, read), by, field, limit)
    if as_json or form == "json":
        print_json(report.json())
    elif form == "csv":
        sys.stdout.buffer.write(report.csv())
    else:
        _print_table(report)
