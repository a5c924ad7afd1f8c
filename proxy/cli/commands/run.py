"""The `runic run` command."""

from dataclasses import replace
from pathlib import Path

import click

from proxy.cassette import file
from proxy.cli import config
from proxy.cli.options import PATH, one_of, setting
from proxy.cli.proxy_flags import proxy_flags
from proxy.errors import UsageError
from proxy.run.command import NotStartedError
from proxy.run.runner import Run, say
from proxy.server import loop
from proxy.settings import Settings
from storage.location import Location


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
@config.nearest_file
@setting("--cassette", type=PATH, metavar="FILE", help="Record to and replay from this file, not the store.")
@setting(
    "--repeats",
    type=one_of(("same", "fresh")),
    default="same",
    help="With fresh, each repeat of a request is a new sample.",
)
@setting("--prune", is_flag=True, help="After a success, drop the cassette's unused lines.")
@setting("--intercept", is_flag=True, help="Also catch code that has the upstream's https URL written in.")
@proxy_flags
def run(
    settings: Settings,
    command: tuple[str, ...],
    cassette: Path | None,
    repeats: str,
    prune: bool,
    intercept: bool,
) -> int:
    """Run a COMMAND, given after --, behind a private proxy, and report what it spent and saved."""
    if cassette:
        settings = replace(
            settings, store=Location.parse("memory"), scope=file.SCOPE_NAME, portable_entries=True
        )
        if not settings.offline:
            file.check_writable(cassette)
        elif not cassette.exists():
            raise UsageError(f"there is no cassette {cassette}; record it by running once without --offline")
    elif prune:
        raise UsageError("--prune needs a --cassette; for the store, there is `runic prune`")
    if intercept and not any(each.url.startswith("https:") for each in settings.upstreams.values()):
        raise UsageError("--intercept catches https URLs, and no --upstream is one")
    one = Run(settings, command, cassette, fresh_repeats=repeats == "fresh", prune=prune, intercept=intercept)
    try:
        return loop.run(one.status())
    except NotStartedError as error:
        say(str(error))
        return error.status
