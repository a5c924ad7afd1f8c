"""`make test-live`"""

import asyncio
import os
import sys
from decimal import Decimal
from typing import NoReturn

import click

from benchmarks.live.checks import CHECKS, Check
from benchmarks.live.findings import Finding
from benchmarks.live.run import run
from benchmarks.openrouter_savings.errors import RunError
from benchmarks.openrouter_savings.target import OPENROUTER_KEY_VARIABLE, choose_target
from proxy.cli.terminal import print_table

EXIT_FAILED, EXIT_CANNOT_RUN = 1, 2
_HEADINGS = ("Check", "Result", "Tokens", "Reply $", "Ledger $", "Record $")


def _refuse(message: object) -> NoReturn:
    print(f"test-live: {message}", file=sys.stderr)
    sys.exit(EXIT_CANNOT_RUN)


def _chosen(wanted: list[str]) -> list[Check]:
    checks, chosen = {check.name: check for check in CHECKS}, {}
    for name, _, model in (text.partition("=") for text in wanted):
        if not (check := checks.get(name.strip().lower())):
            _refuse(f"there is no check {name!r}; they are {', '.join(checks)}.")
        chosen[check.name] = check._replace(body=check.body | {"model": model.strip() or check.body["model"]})
    return list((chosen or checks).values())


def _row(finding: Finding) -> tuple[object, ...]:
    amounts = (finding.reply_usd, finding.ledger_usd, finding.record_usd)
    figures = ("-" if usd is None else f"{usd:.9f}" for usd in amounts)
    return (finding.check.name, finding.result, finding.summary.get("totalSpent", "-"), *figures)


@click.command(context_settings={"show_default": True})
@click.argument("checks", nargs=-1, metavar="[CHECK[=MODEL]]...")
@click.option(
    "--max-usd", type=click.FloatRange(0, 10), default=0.05, help="The spending cap for the whole run."
)
@click.option(
    "--wait", type=click.FloatRange(0), default=180, help="Seconds to wait for costs that come later."
)
@click.option("--upstream", metavar="URL", help="Call this base URL in place of OpenRouter.")
@click.option("--key-env", metavar="NAME", help="The variable that holds the key for --upstream.")
def live(
    checks: tuple[str, ...], max_usd: float, wait: float, upstream: str | None, key_env: str | None
) -> None:
    """Make a small call on each billable route, and compare its reply, the ledger and GET /generation.

    Name checks to make only those, on other models if given.
    """
    try:
        target = choose_target(simulate=False, upstream=upstream, key_env=key_env, env=os.environ)
    except RunError as error:
        _refuse(error)
    if target is None or target.key is None:
        _refuse(
            f"set {OPENROUTER_KEY_VARIABLE} (up to ${max_usd:g} is spent), or give --upstream and --key-env."
        )
    findings = asyncio.run(run(_chosen(list(checks)), target.url, target.key, Decimal(str(max_usd)), wait))

    print_table(_HEADINGS, map(_row, findings), text_columns=2)
    spent_usd = sum(finding.ledger_usd or 0 for finding in findings)
    unknown = sum(finding.billed and finding.ledger_usd is None for finding in findings)
    failed = sum(finding.problem is not None for finding in findings)
    print(f"\nAgainst {target.url}: {failed} failed, {unknown} of unknown cost, ${spent_usd:.6f} spent.")
    if all(finding.status is None for finding in findings):
        _refuse("no call fits under --max-usd.")
    sys.exit(EXIT_FAILED if failed else 0)
