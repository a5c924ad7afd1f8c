"""The `openrouter-savings` command."""

import asyncio
import json
import os
import signal
import sys
from decimal import Decimal, InvalidOperation

import click
from tqdm import tqdm

from benchmarks.openrouter_savings import report
from benchmarks.openrouter_savings.errors import RunError
from benchmarks.openrouter_savings.run import DEFAULT_EMBEDDING_MODEL, Plan, Result, run
from benchmarks.openrouter_savings.target import THREE_WAYS, choose_target
from benchmarks.openrouter_savings.workloads import WORKLOADS, Workload
from proxy.cli.terminal import progress_bar
from proxy.util.units import printable

DEFAULT_MODEL = "openai/gpt-4o-mini"
MAX_FLAG_USD = 10_000
EXIT_MISMATCH, EXIT_CANNOT_RUN, EXIT_CAP = 1, 2, 3


def _dollars(given: str | Decimal) -> Decimal:
    try:
        if 0 < (usd := Decimal(str(given).strip().removeprefix("$"))) <= MAX_FLAG_USD:
            return usd
    except InvalidOperation:
        pass
    raise click.BadParameter(f"give US dollars above 0 and up to {MAX_FLAG_USD}, such as 0.25.")


@click.command()
@click.option(
    "--simulate", is_flag=True, help="Call a built-in stand-in: no key, no network, simulated tokens."
)
@click.option("--upstream", metavar="URL", help="Call this OpenAI-style base URL in place of OpenRouter.")
@click.option(
    "--key-env", metavar="NAME", help="The variable that holds a key for --upstream. Else it gets none."
)
@click.option("--model", metavar="ID", default=DEFAULT_MODEL, help="The model to ask for.")
@click.option(
    "--embedding-model",
    metavar="ID",
    default=DEFAULT_EMBEDDING_MODEL,
    help="The model for the re-index, which is skipped if it fails.",
)
@click.option(
    "--max-usd", type=_dollars, metavar="USD", default="0.25", help="The spending cap for the whole run."
)
@click.option(
    "--max-price", type=_dollars, metavar="USD", default="2", help="The most that a million tokens may cost."
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def savings(
    simulate: bool,
    upstream: str | None,
    key_env: str | None,
    model: str,
    embedding_model: str,
    max_usd: Decimal,
    max_price: Decimal,
    as_json: bool,
) -> int:
    """Run nine workloads through a fresh proxy, show what it saved, and check its ledger.

    With OPENROUTER_API_KEY set, and neither --simulate nor --upstream, this calls OpenRouter.
    """
    target = choose_target(simulate=simulate, upstream=upstream, key_env=key_env, env=os.environ)
    if target is None:
        print(THREE_WAYS, file=sys.stderr)
        return EXIT_CANNOT_RUN
    result = _run_with_progress(Plan(target, model.strip(), max_usd, max_price, embedding_model.strip()))
    if as_json:
        print(json.dumps(report.as_json(result), indent=2))
    elif result.exchanges:
        report.show(result)

    for problem in result.problems:
        _complain(f"MISMATCH in {problem}.")
    if result.stopped_by_cap:
        _complain(
            f"Stopped after {len(result.exchanges)} requests: more could pass the cap of ${max_usd:f}. "
            "Raise --max-usd to finish."
        )
    return EXIT_MISMATCH if result.problems else EXIT_CAP if result.stopped_by_cap else 0


def _run_with_progress(plan: Plan) -> Result:
    def on_workload(workload: Workload) -> None:
        tqdm.write(f"Running {workload.intent}: {workload.description}", file=sys.stderr)

    with progress_bar("Requests", sum(workload.requests for workload in WORKLOADS)) as advance:
        return asyncio.run(run(plan, on_workload, advance))


def _complain(message: str) -> None:
    print(f"openrouter-savings: {printable(message)}", file=sys.stderr)


def main() -> None:
    # Leave as on Ctrl-C, so that the proxy is stopped and its store removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status = savings(prog_name="openrouter-savings", show_default=True, standalone_mode=False)
    except RunError as error:
        _complain(str(error))
        status = EXIT_CANNOT_RUN
    except click.Abort:
        status = 130
    except click.ClickException as error:
        _complain(error.format_message())
        status = EXIT_CANNOT_RUN
    sys.exit(status)
