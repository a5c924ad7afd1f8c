"""`runic learn` and `runic presets`: the commands that give a user rules."""

import os
import sys

import click

from proxy import presets as shipped
from proxy.cassette.secrets import Secrets
from proxy.cli import config
from proxy.cli.options import parse_flag, setting
from proxy.cli.proxy_flags import command_flags, proxy_flags
from proxy.cli.rules_file import add_rules, toml_value
from proxy.cli.terminal import confirm
from proxy.explain.offers import Offer
from proxy.explain.volatile_text import Kind, shows_clock
from proxy.explain.wording import describe_offer
from proxy.run.learning import learn_from_rerun
from proxy.run.receipt import say
from proxy.server import loop
from proxy.settings import Settings
from proxy.util.units import counted, now_ms, printable


def _comment_on_rule(offer: Offer) -> str:
    if offer.forgotten:
        return "The recorded run was made with this."
    if offer.stored and not offer.sent:
        return printable(f"{offer.what}: {offer.stored}, which has not changed yet")
    if offer.what in (Kind.DATE, Kind.TIME) and not shows_clock(offer.sent, now_ms()):
        return f"{describe_offer(offer)}, which is not read off today's clock and may be a fact"
    return describe_offer(offer) if offer.stored else printable(offer.what)


@click.command(context_settings={"allow_interspersed_args": False})
@command_flags
@click.option("--yes", "-y", is_flag=True, help="Add the rules without asking.")
@setting(
    "--cassette",
    type=click.Path(readable=False),
    metavar="PATH",
    help="Replay this folder or file, in place of the last run.",
)
@proxy_flags
def learn(
    settings: Settings, command: tuple[str, ...], yes: bool, cassette: str | None, intercept: bool
) -> int:
    """Replay the last run of a COMMAND for free, and write rules for what changes between runs."""
    offers = loop.run(learn_from_rerun(settings, command, cassette, intercept=intercept))
    if offers is None:
        return 1
    if not offers:
        print("No rule is needed: the rerun matches the recorded run.")
        return 0
    secrets, file = Secrets(os.environ), config.file_in_force()
    commented = [(offer, secrets.clean_text(_comment_on_rule(offer))) for offer in offers]
    for offer, comment in commented:
        print(f"\n{comment}\n  {offer.option} = {printable(toml_value(offer).as_string())}")
    print("\nAccept these only if no answer depends on the values shown.")
    rules = counted(len(offers), "rule")
    if not (yes or (sys.stdin.isatty() and confirm(f"Add {rules} to {file}?"))):
        say("nothing was written." + " To add them without a terminal, use --yes." * (not sys.stdin.isatty()))
        return 1
    add_rules(file, commented)
    print(f"Added {rules} to {file}.")
    return 0


@click.command()
@click.argument("name", required=False)
def presets(name: str | None) -> None:
    """Print shipped presets as a file that --preset takes: all, or those named, with commas between."""
    print(parse_flag("NAME", shipped.as_file, name or ",".join(shipped.names())), end="")
