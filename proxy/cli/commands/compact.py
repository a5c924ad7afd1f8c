"""runic compact"""

import typer

from proxy.cli import options
from proxy.cli.terminal import print_json, progress
from proxy.util.units import counted
from storage.interfaces import Store
from storage.records import Compacted, Filter

app = typer.Typer()


async def _compact(store: Store) -> Compacted:
    with progress() as bars:
        bar = bars.add_task("Compacting", total=await store.cache.count(Filter()))
        return await store.compact(lambda entries: bars.advance(bar, entries))


@app.command()
def compact(store: options.StoreOption = None, as_json: options.JsonOption = False) -> None:
    """Store older entries in the present way, and give free space back to the system.

    A server may be running, though its writes wait while space is given back. That step takes free space
    for a copy of what is left.
    """
    repacked, before, after = options.with_store(store, _compact)
    if as_json:
        print_json({"repacked": repacked, "bytesBefore": before, "bytesAfter": after})
    else:
        print(f"Repacked {counted(repacked, 'entry', 'entries')}.")
        print(f"The store took {before / 1e6:,.1f} MB, and takes {after / 1e6:,.1f} MB.")
