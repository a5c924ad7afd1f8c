"""runic ledger"""

import sys
from typing import Annotated

import typer

from proxy.cli import options
from proxy.decision.signature import parse_signature
from proxy.reports.events import Format, export
from storage.interfaces import Store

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
    signature: Annotated[str | None, typer.Option(help="Only this decision.")] = None,
) -> None:
    """Print every event, oldest first."""
    where = options.filter_of(
        since=since,
        until=until,
        intent=intent,
        model=model,
        session=session,
        caller=caller,
        scope=scope,
        signature=signature and options.parsed("--signature", parse_signature, signature),
    )

    async def write(store: Store) -> None:
        async for piece in export(store.ledger, where, form):
            sys.stdout.buffer.write(piece)

    options.with_store(store, write)
