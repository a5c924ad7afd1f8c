"""runic prune"""

from dataclasses import replace
from typing import Annotated

import typer

from proxy.cli import options
from proxy.cli.deletion import Deletion, DryRunOption, YesOption
from proxy.errors import UsageError
from proxy.util.units import now_ms, parse_duration_s
from storage.records import Filter

app = typer.Typer()


@app.command()
def prune(
    older_than: Annotated[str, typer.Option(metavar="DURATION", help="Such as 12h or 30d.")],
    store: options.StoreOption = None,
    intent: options.IntentOption = None,
    model: options.ModelOption = None,
    session: options.SessionOption = None,
    caller: options.CallerOption = None,
    scope: options.ScopeOption = None,
    everything: Annotated[bool, typer.Option("--all", help="Allow an age of 0 with no filter.")] = False,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Erase the entries that were stored longer ago than this. Their events stay."""
    age_ms = round(options.parsed("--older-than", parse_duration_s, older_than) * 1000)
    where = options.filter_of(intent=intent, model=model, session=session, caller=caller, scope=scope)
    if not age_ms and where == Filter() and not everything:
        raise UsageError(
            "that would delete every entry; give a longer age, a filter such as --intent, or --all"
        )
    old = replace(where, until_ms=max(0, now_ms() - age_ms))
    Deletion(store, old).run(dry_run=dry_run, yes=yes, as_json=as_json)
