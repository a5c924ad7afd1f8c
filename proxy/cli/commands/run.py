"""The `runic run` command."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import click

from proxy.cli import config
from proxy.cli.options import Parser, one_of, setting, take_fields
from proxy.cli.proxy_flags import proxy_flags
from proxy.decision.controls import check_name
from proxy.errors import UsageError
from proxy.run.agents import program_for
from proxy.run.command import NotStartedError
from proxy.run.policy import Repeats, RunOptions
from proxy.run.runner import Runner, say
from proxy.server import loop
from proxy.settings import Settings
from proxy.upstreams import parse_url
from proxy.util.units import parse_usd

NAME = Parser("NAME", lambda text: check_name(text.strip()))
_OF_ONE_RUN = {
    "--name": 1,
    "--session": 1,
    "--fork": 1,
    "--refresh": 0,
    "--offline": 0,
    "--prune": 0,
    "--": 0,
}
"""The flags that a fork would not share with its run, and how many values each takes."""


def _parse_server(text: str) -> str:
    """Take the server's address, also as the base URL that clients are given."""
    return parse_url(text).removesuffix("/api/v1").removesuffix("/v1")


def _lasting_flags(command: Sequence[str]) -> Iterator[str]:
    words = iter(sys.argv[2 : -len(command)])
    for word in words:
        if word.partition("=")[0] not in _OF_ONE_RUN:
            yield word
        elif _OF_ONE_RUN.get(word):
            next(words, None)


def _check(settings: Settings, options: RunOptions, server: str | None, intercept: bool) -> None:
    if options.refresh and settings.offline:
        raise UsageError("--refresh asks the upstream again, which --offline forbids")
    if intercept and not any(each.url.startswith("https:") for each in settings.upstreams.values()):
        raise UsageError("--intercept catches https URLs, and no --upstream is one")
    for flag, given in (("--scope", settings.scope), ("--no-keep-params", not settings.keep_params)):
        if server and given:
            raise UsageError(f"{flag} cannot be used with --server, whose own setting counts")


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
@config.nearest_file
@setting("--name", type=NAME, show_default="a short id", help="What `runic runs` calls this run.")
@setting(
    "--repeats",
    type=one_of(Repeats),
    default="auto",
    help="With fresh, each repeat of a request is a new sample. Auto spares those that ask for one answer.",
)
@setting("--session", type=NAME, help="The session of requests that name none: an independent trial.")
@setting("--refresh", is_flag=True, help="Ask again for all that this run uses, and replace it.")
@setting(
    "--fork", type=click.IntRange(1), metavar="N", help="Ask afresh from call N on, and replace nothing."
)
@setting(
    "--budget", "budget_nano_usd", type=Parser("USD", parse_usd), help="Refuse misses once this is spent."
)
@setting("--server", type=Parser("URL", _parse_server), help="Use this `runic serve` as the cache.")
@setting("--intercept", is_flag=True, help="Also catch code that has the upstream's https URL written in.")
@proxy_flags
def run(
    settings: Settings, command: tuple[str, ...], server: str | None, intercept: bool, **given: Any
) -> int:
    """Run a COMMAND, given after --, behind a private proxy, and report what it spent and saved."""
    options = RunOptions(**take_fields(RunOptions, given))
    _check(settings, options, server, intercept)
    runner = Runner(settings, program_for(command), options, list(_lasting_flags(command)), intercept)
    try:
        return loop.run(runner.run_on_server(server) if server else runner.run_on_store())
    except NotStartedError as error:
        say(str(error))
        return error.status
