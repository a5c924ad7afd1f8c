"""`runic run`: starts a program behind a private proxy."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import click

from proxy.cli.options import NAME, Parser, one_of, setting, take_fields
from proxy.cli.proxy_flags import command_flags, proxy_flags
from proxy.cli.terminal import confirm
from proxy.decision.controls import check_name
from proxy.errors import UsageError
from proxy.run.agents import program_for
from proxy.run.policy import Fork, Repeats, RunOptions
from proxy.run.receipt import say
from proxy.run.runner import Runner
from proxy.server import loop
from proxy.settings import Settings
from proxy.upstreams import parse_server_url
from proxy.util.units import parse_usd

_OWN_VALUES = ("--name", "--session", "--fork")
_OWN_SWITCHES = ("--refresh", "--offline", "--prune", "--yes", "--")


def _parse_fork(text: str) -> Fork:
    number, named, session = (part.strip() for part in text.partition("="))
    if not number.isdecimal() or not (session if named else int(number)):
        raise ValueError(f"{text!r} is not a call's number from 1, such as 7, or one with a session: 7=retry")
    return Fork(int(number), session and check_name(session))


def _flags_for_forks(command: Sequence[str]) -> Iterator[str]:
    """Yield the arguments that a fork of this run would share with it."""
    words = iter(sys.argv[2 : -len(command)])
    for word in words:
        if word in _OWN_VALUES:
            next(words, None)
        elif word.partition("=")[0] not in _OWN_VALUES + _OWN_SWITCHES:
            yield word


def _confirm_prune(yes: bool) -> bool:
    if yes or (sys.stdin.isatty() and confirm("Drop them?")):
        return True
    say("nothing was pruned. Run the whole suite with --prune, or add --yes to drop them.")
    return False


@click.command(context_settings={"allow_interspersed_args": False})
@command_flags
@setting("--name", type=NAME, show_default="a short id", help="What `runic runs` calls this run.")
@setting(
    "--repeats",
    type=one_of(Repeats),
    show_default="auto, or what the cassette was recorded with",
    help="With fresh, each repeat of a request is a new sample. Auto spares those that ask for one answer.",
)
@setting("--session", type=NAME, help="The session of requests that name none: an independent trial.")
@setting("--refresh", is_flag=True, help="Ask again for all that this run uses, and replace it.")
@setting(
    "--fork",
    "forks",
    type=Parser("N[=SESSION]", _parse_fork),
    multiple=True,
    help="Ask afresh from call N on, and replace nothing. To fork a fork, put its N=SESSION in an earlier "
    "--fork, or 0=SESSION for a run made under --session.",
)
@setting(
    "--budget", "budget_nano_usd", type=Parser("USD", parse_usd), help="Refuse misses once this is spent."
)
@setting(
    "--cassette",
    type=click.Path(readable=False),
    metavar="PATH",
    help="Replay from this folder/ or file, and record to it.",
)
@setting("--prune", is_flag=True, help="After a success, drop the cassette's calls that were not used.")
@setting("--yes", is_flag=True, help="Prune without asking, even if most sessions go.")
@setting("--server", type=Parser("URL", parse_server_url), help="Use this `runic serve` as the cache.")
@proxy_flags
def run(
    settings: Settings,
    command: tuple[str, ...],
    cassette: str | None,
    prune: bool,
    yes: bool,
    server: str | None,
    intercept: bool,
    forks: tuple[Fork, ...],
    **given: Any,
) -> int:
    """Run a COMMAND, given after --, behind a private proxy, and report what it spent and saved."""
    repeats, program, recording = given.pop("repeats"), program_for(command), None
    options = RunOptions(**take_fields(RunOptions, given))
    if forks:
        *earlier, (start, session) = forks
        if not all(each.session for each in earlier):
            raise UsageError("each --fork but the last needs its session, as in --fork 3=retry --fork 7")
        options = replace(
            options, fork=start or None, session=session or options.session, earlier_forks=tuple(earlier)
        )
    if options.refresh and settings.offline:
        raise UsageError("--refresh asks the upstream again, which --offline forbids")
    if intercept and not any(each.url.startswith("https:") for each in settings.upstreams.values()):
        raise UsageError("--intercept catches https URLs, and no --upstream is one")
    servers_own = {
        "--scope": settings.scope,
        "--no-keep-params": not settings.keep_params,
        "--price": settings.prices,
    }
    if server and (flag := next(filter(servers_own.get, servers_own), None)):
        raise UsageError(f"{flag} cannot be used with --server, whose own setting counts")
    if server and cassette:
        raise UsageError("--cassette cannot be used with --server, since it is made from a local store")
    if cassette:
        from proxy.run.recording import Recording

        may_prune = partial(_confirm_prune, yes) if prune else None
        recording = Recording(cassette, settings, repeats, program.environment, may_prune)
        settings, repeats = recording.settings, recording.repeats
    elif prune:
        raise UsageError("--prune needs a --cassette; for the store, there is `runic prune`")
    options = replace(options, repeats=Repeats(repeats or Repeats.AUTO))
    runner = Runner(settings, program, options, list(_flags_for_forks(command)), intercept)
    return loop.run(runner.execute(server, recording))
