"""The `runic scopes` command."""

import click

from proxy.cli import options
from proxy.cli.terminal import print_json, print_table
from proxy.util.units import format_moment
from storage.location import Location


@click.command()
@options.store
@options.as_json
def scopes(store: Location, as_json: bool) -> None:
    """List the scopes that have entries: one for each API key, team or shared name."""
    found = options.with_store(store, lambda store: store.entries.scopes())
    if as_json:
        print_json(
            {"scopes": [{"scope": s.scope, "entries": s.entries, "newestAt": s.newest_ms} for s in found]}
        )
    elif found:
        rows = [(info.scope, format_moment(info.newest_ms), info.entries) for info in found]
        print_table(("Scope", "Newest entry", "Entries"), rows, text_columns=2)
    else:
        print("Nothing is stored yet.")
