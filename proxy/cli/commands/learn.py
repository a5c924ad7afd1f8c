"""The `runic learn` command."""

import os
import sys

import click

from proxy.cassette.secrets import Secrets
from proxy.cli import config
from proxy.cli.options import setting
from proxy.cli.proxy_flags import proxy_flags
from proxy.cli.rules_file import add_rules, toml_value
from proxy.cli.terminal import confirm
from proxy.explain.offers import Offer
from proxy.explain.wording import both_values
from proxy.run.command import NotStartedError
from proxy.run.learning import learn_from_rerun
from proxy.run.receipt import say
from proxy.server import loop
from proxy.settings import Settings
from proxy.util.units import counted, printable


def _comment(offer: Offer) -> str:
    if offer.forgotten:
        return "The recorded run was made with this."
    if offer.stored and not offer.sent:
        return printable(f"{offer.what}: {offer.stored}, which has not changed yet")
    return both_values(offer) if offer.stored else printable(offer.what)


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
@config.nearest_file
@click.option("--yes", "-y", is_flag=True, help="Add the rules without asking.")
@setting(
    "--cassette",
    type=click.Path(readable=False),
    metavar="PATH",
    help="Replay this folder or file, in place of the last run.",
)
@setting("--intercept", is_flag=True, help="Also catch code that has the upstream's https URL written in.")
@proxy_flags
def learn(
    settings: Settings, command: tuple[str, ...], yes: bool, cassette: str | None, intercept: bool
) -> int:
    """Replay the last run of a COMMAND for free, and write rules for what changes between runs."""
    try:
        offers = loop.run(learn_from_rerun(settings, command, cassette, intercept=intercept))
    except NotStartedError as error:
        say(str(error))
        return error.status
    if offers is None:
        return 1
    if not offers:
        print("No rule is needed: the rerun matches the recorded run.")
        return 0
    secrets, file = Secrets(os.environ), config.file_in_force()
    commented = [(offer, secrets.clean_text(_comment(offer))) for offer in offers]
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
