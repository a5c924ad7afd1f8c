"""The `runic export` command."""

import os
import sys
from pathlib import Path
from typing import BinaryIO

import click

from proxy.cassette.secrets import Secrets
from proxy.cassette.transfer import export_scope
from proxy.cli import options
from proxy.cli.terminal import progress_bar
from proxy.errors import UsageError
from proxy.util.files import replacing
from proxy.util.units import counted, printable
from storage.interfaces import Store
from storage.location import Kind, Location


async def _export(store: Store, scope: str | None, out: BinaryIO) -> str:
    sizes = {info.scope: info.entries for info in await store.entries.scopes()}
    if not sizes:
        raise UsageError("nothing is stored yet, so there is nothing to export")
    if scope is None and len(sizes) == 1:
        (scope,) = sizes
    if scope is None or scope not in sizes:
        lack = f"{scope} has no entries" if scope else f"the store has {counted(len(sizes), 'scope')}"
        raise UsageError(f"{lack}; name one with --scope, from those that `runic scopes` lists")
    secrets = Secrets(os.environ)
    with progress_bar("Exporting", sizes[scope]) as advance:
        count = await export_scope(store, scope, secrets, out, advance)
    withheld = f" Withheld: {', '.join(sorted(secrets.withheld))}." if secrets.withheld else ""
    return f"Exported {counted(count, 'entry', 'entries')} of {scope}.{withheld}"


@click.command()
@click.argument("file", type=options.PATH, required=False)
@click.option("--scope", type=options.SCOPE, help="The scope to export, if the store has several.")
@options.key_env
@options.store
def export(file: Path | None, scope: str | None, key_env: str | None, store: Location) -> None:
    """Write one scope's entries, with their misses, as JSON Lines to FILE or standard output."""
    chosen = options.scope_of(scope, key_env)
    if file is None or str(file) == "-":
        done = options.with_store(store, lambda store: _export(store, chosen, sys.stdout.buffer))
    elif file.exists() and not file.is_file():  # A pipe or a device is written to, never replaced.
        with file.open("wb") as out:
            done = options.with_store(store, lambda store: _export(store, chosen, out))
    else:
        if store.kind is Kind.SQLITE and file.resolve() == Path(store.address).resolve():
            raise UsageError(f"{file} is the store itself; name another file")
        with replacing(file) as partial, partial.open("wb") as out:
            done = options.with_store(store, lambda store: _export(store, chosen, out))
    print(printable(done), file=sys.stderr)
