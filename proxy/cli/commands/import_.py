"""runic import"""

import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

import typer

from proxy.cassette.importing import Import
from proxy.cassette.spool import spooling
from proxy.cassette.terms import in_brief
from proxy.cli import options
from proxy.cli.terminal import progress
from proxy.errors import UsageError
from proxy.settings import DEFAULT_UPSTREAM, parse_upstream
from proxy.util.prose import print_prose
from proxy.util.units import counted, printable
from storage.interfaces import Store

app = typer.Typer()


@app.command("import")
def import_(
    file: Annotated[
        typer.FileBinaryRead, typer.Argument(help="An export or a cassette; - is standard input.")
    ],
    scope: Annotated[str | None, typer.Option(help="The scope that gets the entries.")] = None,
    key_env: options.KeyEnvOption = None,
    upstream: Annotated[
        str,
        typer.Option(envvar="RUNIC_UPSTREAM", metavar="URL", help="For a cassette, whose entries name none."),
    ] = DEFAULT_UPSTREAM,
    store: options.StoreOption = None,
) -> None:
    """Add a file's entries to a scope. If a line is bad, none is added."""
    target = options.scope_of(scope, key_env)
    if target is None:
        raise UsageError("name the scope that gets the entries, with --scope or --key-env OPENROUTER_API_KEY")
    upstream = options.parsed("--upstream", parse_upstream, upstream)

    with progress() as bar, spooling() as spool:
        task = bar.add_task("Checking", total=os.fstat(file.fileno()).st_size or None)

        def lines() -> Iterator[bytes]:
            for line in file:
                bar.advance(task, len(line))
                yield line

        importing = Import(file.name, target, spool)
        importing.read(lines(), upstream)
        committing = bar.add_task("Committing", total=len(spool))

        async def commit(store: Store) -> tuple[int, int]:
            misses = await importing.count_new_misses(store)
            return await importing.commit(store, lambda count: bar.advance(committing, count)), misses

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
