"""runic summary"""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from proxy.cli import options
from proxy.cli.terminal import print_json, print_table
from proxy.cli.unmatched import nothing_matches
from proxy.errors import UsageError
from proxy.reports.summary import Grouped, Summary, parse_field, reuse, savings_share, unknowns
from proxy.util.prose import print_prose
from proxy.util.units import show_usd
from storage.interfaces import Store
from storage.records import Filter, Grouping, Totals

app = typer.Typer()

_HEADINGS = ("Hits", "Misses", "Tokens spent", "Tokens saved", "Share saved", "Spent", "Saved")


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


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


@app.command()
def summary(
    store: options.StoreOption = None,
    by: Annotated[Grouping | None, typer.Option(case_sensitive=False, help="One row for each.")] = None,
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    intent: options.IntentOption = None,
    model: options.ModelOption = None,
    session: options.SessionOption = None,
    caller: options.CallerOption = None,
    scope: options.ScopeOption = None,
    sort: Annotated[
        str | None, typer.Option(metavar="FIELD", help="Largest rows first, such as by costSpentUsd.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="At most so many rows.")] = None,
    form: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.TABLE,
    as_json: options.JsonOption = False,
) -> None:
    """Show what was spent and saved."""
    where = options.filter_of(
        since=since, until=until, intent=intent, model=model, session=session, caller=caller, scope=scope
    )
    field = None if sort is None else options.parsed("--sort", parse_field, sort)
    if (field or limit) and not by:
        raise UsageError("--sort and --limit choose among rows; add --by")
    if as_json and form is Format.CSV:
        raise UsageError("give --json or --format csv, not both")

    async def read(store: Store) -> Grouped:
        grouped = await store.ledger.totals(where, by)
        if not grouped and where != Filter():
            print(await nothing_matches(store, where), file=sys.stderr)
        return grouped

    report = Summary(options.with_store(store, read), by, field, limit)
    if as_json or form is Format.JSON:
        print_json(report.json())
    elif form is Format.CSV:
        sys.stdout.buffer.write(report.csv())
    else:
        _print_table(report)
