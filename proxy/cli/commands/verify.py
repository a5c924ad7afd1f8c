"""The `runic verify` command."""

import click

from proxy.cli import options
from proxy.cli.terminal import print_json
from proxy.reports.summary import Summary
from proxy.util.prose import print_prose
from proxy.util.units import printable, show_usd
from storage.interfaces import Store
from storage.location import Location
from storage.records import Filter, Totals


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


@click.command()
@options.store
@options.as_json
def verify(store: Location, as_json: bool) -> int:
    """Recompute every total from the log, check each hit against its miss, and read every entry."""
    problems, totals = options.with_store(store, _check)
    if as_json:
        summary = totals and Summary({None: totals}).json()
        print_json({"sound": not problems, "problems": problems, "summary": summary})
    elif totals:
        _print_sound(totals)
    else:
        print("The store fails its checks:", *map(printable, problems), sep="\n  ")
    return 1 if problems else 0
