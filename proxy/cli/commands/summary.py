"""runic summary"""

from typing import Annotated

import typer

from proxy.cli import options
from proxy.cli.terminal import print_json, print_table
from proxy.reports.summary import named_groups, savings_share, summary_json, unknowns
from proxy.util.units import show_usd
from storage.records import Grouping, Totals

app = typer.Typer()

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
    as_json: options.JsonOption = False,
) -> None:
    """Show what was spent and saved."""
    where = options.filter_of(
        since=since, until=until, intent=intent, model=model, session=session, caller=caller, scope=scope
    )
    grouped = options.with_store(store, lambda store: store.ledger.totals(where, by))
    if as_json:
        print_json(summary_json(grouped, by))
        return
    total = sum(grouped.values(), Totals())
    rows = [_row(key or "(none)", totals) for key, totals in named_groups(grouped, by)] if by else []
    print_table((by.title() if by else "", *_HEADINGS), [*rows, _row("Total", total)])
    if total.unknown_usage or total.unknown_cost:
        print(f"\n{unknowns(total)}")
