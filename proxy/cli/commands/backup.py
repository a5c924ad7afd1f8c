"""The `runic backup` command."""

from pathlib import Path

import click

from proxy.cli import options
from proxy.errors import UsageError
from proxy.server import loop
from proxy.util.files import replacing
from proxy.util.units import printable
from storage.backup import back_up
from storage.location import Location


@click.command()
@click.argument("file", type=options.PATH)
@options.store
def backup(file: Path, store: Location) -> None:
    """Copy the store to a new FILE, also while a server is using it.

    For PostgreSQL, the file is an archive for pg_restore. The store is never upgraded.
    """
    if file.exists():
        raise UsageError(f"{file} exists already; name a new file")
    with replacing(file) as partial:
        loop.run_command(back_up(store, partial))
    print(printable(f"Copied {store} to {file} ({file.stat().st_size:,} bytes)."))
