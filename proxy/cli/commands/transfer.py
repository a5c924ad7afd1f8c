"""`runic export` and `runic import`: moving the entries of one scope between stores."""

import os
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO, cast

import click

from proxy.cassette.calls import abbreviate_flags
from proxy.cassette.cassette import Cassette
from proxy.cassette.files import read_lines
from proxy.cassette.secrets import Secrets
from proxy.cassette.transfer import Import, export_scope
from proxy.cli import options
from proxy.cli.proxy_flags import upstream_flag
from proxy.cli.terminal import progress_bar
from proxy.decision.scope import key_scope
from proxy.errors import UsageError
from proxy.upstreams import BUILT_IN, DEFAULT, OPENROUTER
from proxy.util.files import replace_file
from proxy.util.prose import print_prose
from proxy.util.units import counted, printable
from storage.interfaces import Store
from storage.location import Location, StoreKind

_key_env = click.option("--key-env", metavar="NAME", help="Or: the scope of the API key in this variable.")


def _choose_scope(scope: str | None, key_env: str | None) -> str | None:
    if key_env is None:
        return scope
    if scope is not None:
        raise UsageError("give --scope or --key-env, not both")
    return key_scope((os.fsencode(options.read_key_env(key_env)),))


async def _write_export(store: Store, scope: str | None, out: BinaryIO) -> str:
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
@click.argument("file", type=options.PATH, default="-")
@click.option("--scope", type=options.SCOPE, help="The scope to export, if the store has several.")
@_key_env
@options.store
def export(file: Path, scope: str | None, key_env: str | None, store: Location) -> None:
    """Write one scope's entries, with their misses, as JSON Lines to FILE or standard output."""
    chosen = _choose_scope(scope, key_env)
    if store.kind is StoreKind.SQLITE and file.resolve() == Path(store.address).resolve():
        raise UsageError(f"{file} is the store itself; name another file")
    is_stream = str(file) == "-" or (file.exists() and not file.is_file())  # A pipe cannot be replaced.
    with (
        nullcontext(file) if is_stream else replace_file(file) as path,
        click.open_file(str(path), "wb") as out,
    ):
        done = options.with_store(store, lambda store: _write_export(store, chosen, cast(BinaryIO, out)))
    print(printable(done), file=sys.stderr)


def _read_with_progress(path: Path) -> Iterator[bytes]:
    with (
        click.open_file(str(path), "rb") as file,
        progress_bar("Checking", os.fstat(file.fileno()).st_size or None) as advance,
    ):
        for line in file:
            advance(len(line))
            yield line


@click.command("import")
@click.argument("file", type=click.Path(exists=True, allow_dash=True, path_type=Path))
@click.option("--scope", type=options.SCOPE, help="The scope that gets the entries.")
@_key_env
@upstream_flag
@options.store
def import_(
    file: Path, scope: str | None, key_env: str | None, named_upstreams: dict[str, str], store: Location
) -> None:
    """Add the entries of an export or a cassette to a scope. If a line is bad, none is added.

    A FILE of - is standard input. A cassette holds no URL, so its entries get those of --upstream.
    """
    target = _choose_scope(scope, key_env)
    if target is None:
        raise UsageError("name the scope that gets the entries, with --scope or --key-env OPENROUTER_API_KEY")
    place = f"{file}, {'call' if file.is_dir() else 'line'}"
    urls = {DEFAULT: OPENROUTER.url} | {vendor.name: vendor.url for vendor in BUILT_IN} | named_upstreams
    importing = Import(place, target, urls)
    if file.is_dir():
        cassette = Cassette(file)
        importing.read(enumerate([*cassette.calls, *cassette.options], 1))
    else:
        importing.read(read_lines(_read_with_progress(file), str(file), target))
    if not (importing.entries or importing.passed_over):  # As when the export that fed it failed.
        raise UsageError(f"{file} holds no entries")

    async def commit(store: Store) -> tuple[int, int]:
        misses = await importing.count_new_misses(store)
        with progress_bar("Committing", len(importing.entries)) as advance:
            return await importing.commit(store, advance), misses

    added, misses = options.with_store(store, commit, create=True)
    print_prose(
        f"Added {counted(added, 'entry', 'entries')} to {target} ({len(importing.entries) - added:,} were "
        f"there), and {counted(misses, 'miss', 'misses')} to the ledger."
    )
    if importing.passed_over:
        print(f"Passed over {counted(importing.passed_over, 'reply', 'replies')} that a store cannot serve.")
    notes = list(importing.conflicts.warnings(f"{place}s", "The oldest was taken."))
    if flags := importing.options.flags():
        notes.append(f"They were recorded with {abbreviate_flags(flags)}")
    for note in notes:
        print(printable(note), file=sys.stderr)
