"""runic verify"""

import typer

from proxy.cli import options
from proxy.util.units import printable, show_usd
from storage.interfaces import Store
from storage.records import Filter, Totals

app = typer.Typer()


@app.command()
def verify(store: options.StoreOption = None) -> None:
    """Recompute every total from the log, and check each hit against its miss."""

    async def check(store: Store) -> Totals:
        if problems := await store.audit():
            print("The store fails its checks:", *map(printable, problems), sep="\n  ")
            raise typer.Exit(1)
        return (await store.ledger.totals(Filter())).get(None, Totals())

    totals = options.with_store(store, check)
    print(
        f"The store is sound: {totals.misses:,} misses spent {totals.tokens_spent:,} tokens "
        f"({show_usd(totals.spent_nano_usd)}), and {totals.hits:,} hits saved {totals.tokens_saved:,} "
        f"({show_usd(totals.saved_nano_usd)})."
    )
