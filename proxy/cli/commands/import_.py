"""runic import"""

import os
from collections.abc import Iterator
from typing import Annotated

import typer

from proxy.cassette import transfer
from proxy.cassette.reading import read_records
from proxy.cassette.records import EntryRecord
from proxy.cli import options
from proxy.cli.terminal import progress
from proxy.errors import UsageError
from proxy.settings import DEFAULT_UPSTREAM, parse_upstream
from proxy.util.units import counted, printable
from storage.interfaces import Store

app = typer.Typer()


async def _size(store: Store, scope: str) -> int:
    return sum(info.entries for info in await store.cache.scopes() if info.scope == scope)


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
    """Add a file's entries to a scope, all or none."""
    target = options.scope_of(scope, key_env)
    if target is None:
        raise UsageError("name the scope that gets the entries, with --scope or --key-env OPENROUTER_API_KEY")
    upstream = options.parsed("--upstream", parse_upstream, upstream)

    with progress() as bar:
        task = bar.add_task("Checking", total=os.fstat(file.fileno()).st_size or None)

        def lines() -> Iterator[bytes]:
            for line in file:
                bar.advance(task, len(line))
                yield line

        records = list(read_records(lines(), file.name, target))
        if not records:  # As when the export that fed it failed.
            raise UsageError(f"{file.name} holds no entries")
        stored = [
            (n, transfer.aimed_at(record, upstream))
            for n, record in records
            if isinstance(record, EntryRecord)
        ]
        bar.add_task("Committing", total=None)

        async def commit(store: Store) -> tuple[int, int]:
            misses, before = (
                await transfer.count_new_misses(store, stored, file.name),
                await _size(store, target),
            )
            await transfer.put(store, [record for _, record in stored])
            while await store.tidy():
                pass
            return min(await _size(store, target) - before, len(stored)), misses

        added, misses = options.with_store(store, commit, create=True)
    print(
        printable(
            f"Added {counted(added, 'entry', 'entries')} to {target} ({len(stored) - added:,} were there),"
        ),
        f"and {counted(misses, 'miss', 'misses')} to the ledger.",
    )
    if replies := len(records) - len(stored):
        print(f"Passed over {counted(replies, 'reply', 'replies')} that only a cassette keeps.")
