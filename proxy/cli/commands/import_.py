"""The `runic import` command."""

import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

import click

from proxy.cassette.importing import Import
from proxy.cassette.spool import spooling
from proxy.cassette.terms import in_brief
from proxy.cli import options
from proxy.cli.proxy_flags import upstream_flag
from proxy.cli.terminal import progress_bar
from proxy.errors import UsageError
from proxy.upstreams import DEFAULT, OPENROUTER
from proxy.util.prose import print_prose
from proxy.util.units import counted, printable
from storage.interfaces import Store
from storage.location import Location


@click.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--scope", type=options.SCOPE, help="The scope that gets the entries.")
@options.key_env
@upstream_flag
@options.store
def import_(
    file: BinaryIO, scope: str | None, key_env: str | None, named_upstreams: dict[str, str], store: Location
) -> None:
    """Add the entries of an export or a cassette to a scope. If a line is bad, none is added.

    A FILE of - is standard input. A cassette's entries name no upstream, and get that of --upstream.
    """
    target = options.scope_of(scope, key_env)
    if target is None:
        raise UsageError("name the scope that gets the entries, with --scope or --key-env OPENROUTER_API_KEY")

    def lines() -> Iterator[bytes]:
        with progress_bar("Checking", os.fstat(file.fileno()).st_size or None) as advance:
            for line in file:
                advance(len(line))
                yield line

    async def commit(store: Store) -> tuple[int, int]:
        misses = await importing.count_new_misses(store)
        with progress_bar("Committing", len(spool)) as advance:
            return await importing.commit(store, advance), misses

    with spooling() as spool:
        importing = Import(file.name, target, spool)
        importing.read(lines(), named_upstreams.get(DEFAULT, OPENROUTER.url))
        added, misses = options.with_store(store, commit, create=True)
    print_prose(
        f"Added {counted(added, 'entry', 'entries')} to {target} ({len(spool) - added:,} were there), "
        f"and {counted(misses, 'miss', 'misses')} to the ledger."
    )
    if importing.replies:
        print(f"Passed over {counted(importing.replies, 'reply', 'replies')} that only a cassette keeps.")
    if flags := replace(importing.terms, fresh_repeats=False).flags():
        print(
            printable(f"To be served, they need what they were recorded with: {in_brief(flags)}"),
            file=sys.stderr,
        )
    for warning in importing.rivals.warnings(file.name, "The oldest was taken."):
        print(printable(warning), file=sys.stderr)
