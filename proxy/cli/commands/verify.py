"""runic verify"""

import typer

from proxy.cli import options
from proxy.cli.terminal import print_json
from proxy.reports.summary import Summary
from proxy.util.prose import print_prose
from proxy.util.units import printable, show_usd
from storage.interfaces import Store
from storage.records import Filter, Totals
from storage.untouched import untouched

app = typer.Typer()


async def _check(store: Store) -> tuple[list[str], Totals | None]:
    """The totals of a store that has problems are not to be believed."""
    problems = await store.audit()
    return problems, None if problems else Totals.sum((await store.ledger.totals(Filter())).values())


def _print_sound(totals: Totals) -> None:
    print_prose(
        f"The store is sound: {totals.misses:,} misses spent {totals.tokens_spent:,} tokens "
        f"({show_usd(totals.spent_nano_usd)}), and {totals.hits:,} hits saved {totals.tokens_saved:,} "
        f"({show_usd(totals.saved_nano_usd)})."
    )


@app.command()
def verify(store: options.StoreOption = None, as_json: options.JsonOption = False) -> None:
    """Recompute every total from the log, check each hit against its miss, and read every entry."""
    location = options.location_of(store)
    with untouched(location) as readable:
        problems, totals = options.with_store(store if readable is location else readable.address, _check)
    if as_json:
        summary = totals and Summary({None: totals}).json()
        print_json({"sound": not problems, "problems": problems, "summary": summary})
    elif totals:
        _print_sound(totals)
    else:
        print("The store fails its checks:", *map(printable, problems), sep="\n  ")
    if problems:
        raise typer.Exit(1)
