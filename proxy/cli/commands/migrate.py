"""The `runic migrate` command."""

from contextlib import closing
from pathlib import Path

import click
from tqdm import tqdm

from proxy.cli import options
from proxy.errors import UsageError
from proxy.server import loop
from proxy.util.prose import print_prose
from proxy.util.units import show_usd
from storage.location import Kind, Location, opened
from storage.sql.store import SqlStore
from storage.sqlite.connection import connect
from storage.transfer import Copied, transfer


def _location(name: str, text: str, kind: Kind, wanted: str) -> Location:
    # No text would mean the default store, and is more likely an unset shell variable.
    location = options.parsed(name, Location.parse, text)
    if not text.strip() or location.kind is not kind:
        raise UsageError(f"{name} must be {wanted}, as in: runic migrate runic.db postgresql://HOST/DATABASE")
    return location


def _count_events(source: Location) -> int:
    with closing(connect(Path(source.address), read_only=True)) as file:
        return int(file.execute("SELECT COUNT(*) FROM events").fetchone()[0])


async def _copy(source: Location, target: Location) -> Copied:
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
    old = _location("FROM", source, Kind.SQLITE, "a SQLite file")
    new = _location("TO", target, Kind.POSTGRES, "a PostgreSQL URL")
    totals, entries, rivals, tokens, others = loop.run_command(_copy(old, new))
    print_prose(f"Copied {old} to {new}.")
    print_prose(f"Events: {totals.events:,}. Entries: {entries:,}. Access tokens: {tokens:,}.")
    print_prose(
        f"The totals are equal: {totals.misses:,} misses spent {totals.tokens_spent:,} tokens "
        f"({show_usd(totals.spent_nano_usd)}), and {totals.hits:,} hits saved {totals.tokens_saved:,} "
        f"({show_usd(totals.saved_nano_usd)})."
    )
    if others:
        print_prose(f"Events from elsewhere, which the target's summary also counts: {others:,}.")
    if rivals:
        print_prose(f"Entries for which the target keeps an answer of its own: {rivals:,}.")
