"""The `runic migrate` command."""

import click
from tqdm import tqdm

from proxy.cli import options
from proxy.errors import UsageError
from proxy.server import loop
from proxy.util.prose import print_prose
from proxy.util.units import show_usd
from storage.location import Kind, Location, opened
from storage.sql.store import SqlStore
from storage.transfer import Copied, transfer
from storage.untouched import events_if_older, untouched


def _location(name: str, text: str, kind: Kind, wanted: str) -> Location:
    # No text would mean the default store, and is more likely an unset shell variable.
    location = options.parsed(name, Location.parse, text)
    if not text.strip() or location.kind is not kind:
        raise UsageError(f"{name} must be {wanted}, as in: runic migrate runic.db postgresql://HOST/DATABASE")
    return location


async def _copy(source: Location, target: Location) -> Copied:
    async with opened(source, create=False) as old, opened(target) as new:
        assert isinstance(new, SqlStore)
        with tqdm(unit="", leave=False, disable=None) as bar:

            def show(stage: str, done: int, total: int | None) -> None:
                bar.desc, bar.total = stage, total
                bar.update(done - bar.n)

            return await transfer(old, new, show)


@click.command()
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
def migrate(source: str, target: str) -> None:
    """Copy a SQLite store, which is left as it is, into PostgreSQL. After an interruption, run it again."""
    old = _location("FROM", source, Kind.SQLITE, "a SQLite file")
    new = _location("TO", target, Kind.POSTGRES, "a PostgreSQL URL")
    events = events_if_older(old)
    with untouched(old) as readable:
        totals, entries, rivals, tokens, others = loop.run(_copy(readable, new))
    if events_if_older(old) != events:
        raise UsageError("the source is still in use; stop its server, and run this again to add what is new")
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
