"""runic run"""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from proxy.cassette import file
from proxy.cli.proxy_flags import ProxyFlags, with_proxy_flags
from proxy.errors import UsageError
from proxy.run.command import NotStartedError
from proxy.run.runner import Run, say
from proxy.server import loop

app = typer.Typer()


class Repeats(StrEnum):
    SAME = "same"
    FRESH = "fresh"


@app.command(context_settings={"allow_interspersed_args": False})
@with_proxy_flags
def run(
    flags: ProxyFlags,
    command: Annotated[list[str], typer.Argument(metavar="COMMAND", help="The command to run, after --.")],
    cassette: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Record to and replay from this file, not the store.")
    ] = None,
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
) -> None:
    """Run a command behind a private proxy, and report what it spent and saved."""
    if cassette:
        flags = replace(flags, store="memory", scope=file.SCOPE_NAME)
        if not flags.offline:
            file.check_writable(cassette)
        elif not cassette.exists():
            raise UsageError(f"there is no cassette {cassette}; record it by running once without --offline")
    elif prune:
        raise UsageError("--prune needs a --cassette; for the store, there is `runic prune`")
    settings = replace(flags.settings(), portable_entries=cassette is not None)
    if intercept and not settings.upstream.startswith("https:"):
        raise UsageError("--intercept catches https URLs, and --upstream is not one")
    one = Run(settings, cassette, fresh_repeats=repeats is Repeats.FRESH, prune=prune, intercept=intercept)
    try:
        raise typer.Exit(loop.run(one.status(command)))
    except NotStartedError as error:
        say(str(error))
        raise typer.Exit(error.status) from None
