"""runic compact"""

from pathlib import Path

import typer

from proxy.cli import options
from proxy.cli.terminal import print_json, progress
from proxy.util.units import counted
from storage.interfaces import Store
from storage.location import Kind
from storage.records import Filter

app = typer.Typer()


def _bytes_on_disk(file: Path) -> int:
    return sum(part.stat().st_size for part in (file, Path(f"{file}-wal")) if part.exists())


async def _compact(store: Store) -> int:
    with progress() as bars:
        bar = bars.add_task("Compacting", total=await store.cache.count(Filter()))
        return await store.compact(lambda entries: bars.advance(bar, entries))


@app.command()
def compact(store: options.StoreOption = None, as_json: options.JsonOption = False) -> None:
    """Store older entries in the present way, and give free space back to the system.

    A server may be running, though its writes wait while space is given back. That step takes free space
    for a copy of what is left.
    """
    location = options.location_of(store)
    file = Path(location.address).resolve() if location.kind is Kind.SQLITE else None
    before = file and _bytes_on_disk(file)
    repacked = options.with_store(store, _compact)
    after = file and _bytes_on_disk(file)
    if as_json:
        print_json({"repacked": repacked, "bytesBefore": before, "bytesAfter": after})
        return
    print(f"Repacked {counted(repacked, 'entry', 'entries')}, and gave free space back.")
    if before and after:
        print(f"The store took {before / 1e6:,.1f} MB, and takes {after / 1e6:,.1f} MB.")
