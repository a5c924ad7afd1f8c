"""runic ledger"""

import sys
from dataclasses import replace
from typing import Annotated

import typer

from proxy.cli import options
from proxy.cli.unmatched import nothing_matches
from proxy.reports.event_search import EventSearch
from proxy.reports.events import Format, Kind, event_pages, export
from proxy.reports.phrase import Phrase
from proxy.reports.signatures import beginning, parse_prefix
from storage.interfaces import Store
from storage.records import Filter, Outcome

app = typer.Typer()


@app.command()
def ledger(
    store: options.StoreOption = None,
    form: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="How to write it.")
    ] = Format.JSONL,
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    intent: options.IntentOption = None,
    model: options.ModelOption = None,
    session: options.SessionOption = None,
    caller: options.CallerOption = None,
    scope: options.ScopeOption = None,
    signature: Annotated[
        str | None, typer.Option(help="Only this decision. Its first digits will do.")
    ] = None,
    kind: Annotated[
        Kind | None, typer.Option(case_sensitive=False, help="Only hits, or only misses.")
    ] = None,
    outcome: Annotated[
        Outcome | None, typer.Option(case_sensitive=False, help="Only misses that ended so.")
    ] = None,
    search: Annotated[
        str | None, typer.Option(metavar="PHRASE", help="Only those whose kept prompt or answer holds this.")
    ] = None,
) -> None:
    """Print every event, oldest first."""
    labelled = options.filter_of(
        since=since,
        until=until,
        intent=intent,
        model=model,
        session=session,
        caller=caller,
        scope=scope,
    )
    prefix = None if signature is None else options.parsed("--signature", parse_prefix, signature)
    where = beginning(replace(labelled, kind=kind, outcome=outcome), prefix)
    phrase = None if search is None else options.parsed("--search", Phrase, search)

    async def write(store: Store) -> None:
        pages = (
            EventSearch(store, Filter(), phrase).pages(where) if phrase else event_pages(store.ledger, where)
        )
        async for piece in export(pages, form):
            sys.stdout.buffer.write(piece)
        if labelled != Filter() and not await store.ledger.page(labelled, limit=1):
            print(await nothing_matches(store, labelled), file=sys.stderr)

    options.with_store(store, write)
