"""runic run"""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from proxy.cassette import file
from proxy.cli import options
from proxy.cli.options import Embeddings, HitUsage, Settle
from proxy.errors import UsageError
from proxy.run.command import NotStartedError
from proxy.run.runner import Run, say
from proxy.server import loop
from proxy.settings import DEFAULT_UPSTREAM

app = typer.Typer()


class Repeats(StrEnum):
    SAME = "same"
    FRESH = "fresh"


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    command: Annotated[list[str], typer.Argument(metavar="COMMAND", help="The command to run, after --.")],
    cassette: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Record to and replay from this file, not the store.")
    ] = None,
    offline: options.OfflineOption = False,
    repeats: Annotated[
        Repeats,
        typer.Option(case_sensitive=False, help="With fresh, each repeat of a request is a new sample."),
    ] = Repeats.SAME,
    prune: Annotated[
        bool, typer.Option("--prune", help="After a success, drop the cassette's unused lines.")
    ] = False,
    intercept: Annotated[
        bool,
        typer.Option("--intercept", help="Also catch code that has the upstream's https URL written in."),
    ] = False,
    upstream: options.UpstreamOption = DEFAULT_UPSTREAM,
    store: options.StoreOption = None,
    stale_after: options.StaleAfterOption = "24h",
    require_intent: options.RequireIntentOption = False,
    ignore: options.IgnoreOption = None,
    mask: options.MaskOption = None,
    rename: options.RenameOption = None,
    preset: options.PresetOption = None,
    hit_usage: options.HitUsageOption = HitUsage.ORIGINAL,
    keep_params: options.KeepParamsOption = True,
    scope: options.SharedScopeOption = None,
    media: options.MediaOption = False,
    embeddings: options.EmbeddingsOption = Embeddings.BATCH,
    settle: options.SettleOption = Settle.AUTO,
) -> None:
    """Run a command behind a private proxy, and report what it spent and saved."""
    if cassette:
        store, scope = "memory", file.SCOPE_NAME
        if not offline:
            file.check_writable(cassette)
        elif not cassette.exists():
            raise UsageError(f"there is no cassette {cassette}; record it by running once without --offline")
    elif prune:
        raise UsageError("--prune needs a --cassette; for the store, there is `runic prune`")
    settings = options.settings_of(
        store,
        upstream,
        stale_after,
        require_intent,
        offline,
        ignore,
        hit_usage,
        keep_params,
        scope,
        media,
        embeddings,
        settle,
        mask,
        rename,
        preset,
    )
    settings = replace(settings, portable_entries=cassette is not None)
    if intercept and not settings.upstream.startswith("https:"):
        raise UsageError("--intercept catches https URLs, and --upstream is not one")
    one = Run(settings, cassette, fresh_repeats=repeats is Repeats.FRESH, prune=prune, intercept=intercept)
    try:
        raise typer.Exit(loop.run(one.status(command)))
    except NotStartedError as error:
        say(str(error))
        raise typer.Exit(error.status) from None
