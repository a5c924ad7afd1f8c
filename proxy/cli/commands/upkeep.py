"""`runic backup`, `runic compact`, `runic verify` and `runic migrate`: maintenance of a whole store."""

from contextlib import closing
from pathlib import Path

import click
from tqdm import tqdm

from proxy.cli import options
from proxy.cli.terminal import print_json, progress_bar
from proxy.errors import UsageError
from proxy.reports.summary import Summary
from proxy.reports.texts import searchable_text
from proxy.server import loop
from proxy.util.files import replace_file
from proxy.util.prose import print_prose
from proxy.util.units import counted, printable, show_usd
from storage.backup import back_up
from storage.interfaces import Store
from storage.location import Location, StoreKind, opened
from storage.records import Filter, Totals
from storage.sql.store import SqlStore
from storage.sqlite.connection import connect
from storage.transfer import CopyCounts, transfer


@click.command()
@click.argument("file", type=options.PATH)
@options.store
def backup(file: Path, store: Location) -> None:
    """Copy the store to a new FILE, also while a server is using it.

    For PostgreSQL, the file is an archive for pg_restore. The store is never upgraded.
    """
    if file.exists():
        raise UsageError(f"{file} exists already; name a new file")
    with replace_file(file) as partial:
        loop.run_command(back_up(store, partial))
    print(printable(f"Copied {store} to {file} ({file.stat().st_size:,} bytes)."))


@click.command()
@options.writes_store
@options.as_json
async def compact(store: Store, as_json: bool) -> None:
    """Store older entries in the present way, index them for search, and give free space back to the system.

    A server may be running, though its writes wait while space is given back. That step takes free space
    for a copy of what is left.
    """
    with progress_bar("Compacting", await store.entries.count(Filter())) as advance:
        while await store.entries.index(searchable_text):
            pass
        repacked, before, after = await store.compact(advance)
    if as_json:
        print_json({"repacked": repacked, "bytesBefore": before, "bytesAfter": after})
    else:
        print(f"Repacked {counted(repacked, 'entry', 'entries')}.")
        print(f"The store took {before / 1e6:,.1f} MB, and takes {after / 1e6:,.1f} MB.")


def _describe_totals(totals: Totals) -> str:
    return (
        f"{counted(totals.misses, 'miss', 'misses')} spent {counted(totals.tokens_spent, 'token')} "
        f"({show_usd(totals.spent_nano_usd)}), and {counted(totals.hits, 'hit')} saved "
        f"{totals.tokens_saved:,} ({show_usd(totals.saved_nano_usd)})"
    )


@click.command()
@options.reads_store
@options.as_json
async def verify(store: Store, as_json: bool) -> int:
    """Recompute every total from the log, check each hit against its miss, and read every entry."""
    problems = await store.audit()
    # The totals of a store that has problems are not to be believed.
    totals = None if problems else Totals.sum((await store.ledger.totals(Filter())).values())
    if as_json:
        summary = totals and Summary({None: totals}).json()
        print_json({"sound": not problems, "problems": problems, "summary": summary})
    elif totals:
        print_prose(f"The store is sound: {_describe_totals(totals)}.")
    else:
        print("The store fails its checks:", *map(printable, problems), sep="\n  ")
    return 1 if problems else 0


def _parse_location(name: str, text: str, kind: StoreKind, wanted: str) -> Location:
    # No text would mean the default store, and is more likely an unset shell variable.
    location = options.parse_flag(name, Location.parse, text)
    if not text.strip() or location.kind is not kind:
        raise UsageError(f"{name} must be {wanted}, as in: runic migrate runic.db postgresql://HOST/DATABASE")
    return location


def _count_events(source: Location) -> int:
    with closing(connect(Path(source.address), read_only=True)) as file:
        return int(file.execute("SELECT COUNT(*) FROM events").fetchone()[0])


async def _copy_store(source: Location, target: Location) -> CopyCounts:
    async with opened(source, create=False, read_only=True) as old, opened(target) as new:
        assert isinstance(new, SqlStore)
        with tqdm(unit="", leave=False, disable=None) as bar:

            def show(stage: str, done: int, total: int | None) -> None:
                bar.desc, bar.total = stage, total
                bar.update(done - bar.n)

            copied = await transfer(old, new, show)
    # An older source was read from a copy, which does not show what was written meanwhile.
    if copied.totals.events and _count_events(source) != copied.totals.events:
        raise UsageError("the source is still in use; stop its server, and run this again to add what is new")
    return copied


@click.command()
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
def migrate(source: str, target: str) -> None:
    """Copy a SQLite store, which is left as it is, into PostgreSQL. After an interruption, run it again."""
    old = _parse_location("FROM", source, StoreKind.SQLITE, "a SQLite file")
    new = _parse_location("TO", target, StoreKind.POSTGRES, "a PostgreSQL URL")
    totals, entries, conflicting, tokens, others = loop.run_command(_copy_store(old, new))
    print_prose(f"Copied {old} to {new}.")
    print_prose(f"Events: {totals.events:,}. Entries: {entries:,}. Access tokens: {tokens:,}.")
    print_prose(f"The totals are equal: {_describe_totals(totals)}.")
    if others:
        print_prose(f"Events from elsewhere, which the target's summary also counts: {others:,}.")
    if conflicting:
        print_prose(f"Entries for which the target keeps an answer of its own: {conflicting:,}.")
