"""The `runic summary` command."""

import sys

import click

from proxy.cli import options
from proxy.cli.terminal import print_json, print_table
from proxy.cli.unmatched import nothing_matches
from proxy.errors import UsageError
from proxy.reports.summary import Grouped, Summary, parse_field, reuse, savings_share, unknowns
from proxy.util.prose import print_prose
from proxy.util.units import show_usd
from storage.interfaces import Store
from storage.location import Location
from storage.records import Filter, Grouping, Totals

_HEADINGS = ("Hits", "Misses", "Tokens spent", "Tokens saved", "Share saved", "Spent", "Saved")


def _row(name: str, totals: Totals) -> tuple[object, ...]:
    # $0.00 would read as free. Hits may repeat a cost from a miss outside the row, and that is shown.
    unreported = 0 < totals.misses == totals.unknown_cost
    return (
        name,
        totals.hits,
        totals.misses,
        totals.tokens_spent,
        totals.tokens_saved,
        f"{savings_share(totals):.1%}",
        "unknown" if unreported else show_usd(totals.spent_nano_usd),
        "unknown" if unreported and not totals.saved_nano_usd else show_usd(totals.saved_nano_usd),
    )


def _print_table(report: Summary) -> None:
    total = report.total()
    rows = [_row(key or "(none)", totals) for key, totals in report.groups()]
    print_table((report.by.title() if report.by else "", *_HEADINGS), [*rows, _row("Total", total)])
    if total.unknown_usage or total.unknown_cost:
        print_prose("", unknowns(total))
    if total.inputs_reused:
        print_prose("", reuse(total))


@click.command()
@options.store
@click.option("--by", type=options.one_of(Grouping), help="One row for each.")
@options.filters("since", "until", *options.LABELS)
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
    field: str | None,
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
