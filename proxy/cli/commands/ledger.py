"""The `runic ledger` command."""

import sys
from dataclasses import replace

import click

from proxy.cli import options
from proxy.cli.unmatched import nothing_matches
from proxy.reports.events import Format, Kind, LedgerReader, View
from proxy.reports.phrase import Phrase
from proxy.reports.search import Search
from proxy.reports.signatures import beginning, parse_prefix
from storage.interfaces import Store
from storage.location import Location
from storage.records import Filter, Outcome


@click.command()
@options.store
@click.option("--format", "form", type=options.one_of(Format), default="jsonl", help="How to write it.")
@options.filters("since", "until", *options.EVENT_LABELS)
@click.option(
    "--signature",
    "prefix",
    type=options.Parser("DIGITS", parse_prefix),
    help="Only this decision, by its first digits.",
)
@click.option("--kind", type=options.one_of(Kind), help="Only hits, or only misses.")
@click.option("--outcome", type=options.one_of(Outcome), help="Only misses that ended so.")
@click.option(
    "--search",
    "phrase",
    type=options.Parser("PHRASE", Phrase),
    help="Only those whose kept prompt or answer holds this.",
)
@click.option(
    "--view", type=options.one_of(View), default="events", help="`calls` adds a late cost to its call's row."
)
def ledger(
    store: Location, form: Format, where: Filter, prefix: str | None, phrase: Phrase | None, view: View
) -> None:
    """Print every event, oldest first."""
    labelled, where = replace(where, kind=None, outcome=None), beginning(where, prefix)

    async def write(store: Store) -> None:
        async for piece in LedgerReader(Search(store, phrase), Filter(), view).export(where, form):
            sys.stdout.buffer.write(piece)
        if labelled != Filter() and not await store.ledger.page(labelled, limit=1):
            print(await nothing_matches(store, labelled), file=sys.stderr)

    options.with_store(store, write)
