"""The `runic compact` command."""

import click

from proxy.cli import options
from proxy.cli.terminal import print_json, progress_bar
from proxy.reports.texts import searchable_text
from proxy.util.units import counted
from storage.interfaces import Store
from storage.location import Location
from storage.records import Compacted, Filter


async def _compact(store: Store) -> Compacted:
    with progress_bar("Compacting", await store.entries.count(Filter())) as advance:
        while await store.entries.index(searchable_text):
            pass
        return await store.compact(advance)


@click.command()
@options.store
@options.as_json
def compact(store: Location, as_json: bool) -> None:
    """Store older entries in the present way, index them for search, and give free space back to the system.

    A server may be running, though its writes wait while space is given back. That step takes free space
    for a copy of what is left.
    """
    repacked, before, after = options.with_store(store, _compact, write=True)
    if as_json:
        print_json({"repacked": repacked, "bytesBefore": before, "bytesAfter": after})
    else:
        print(f"Repacked {counted(repacked, 'entry', 'entries')}.")
        print(f"The store took {before / 1e6:,.1f} MB, and takes {after / 1e6:,.1f} MB.")
