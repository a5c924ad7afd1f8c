"""The `openrouter-savings` command."""

import asyncio
import json
import os
import signal
import sys
from decimal import Decimal, InvalidOperation
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from benchmarks.openrouter_savings import report
from benchmarks.openrouter_savings.errors import RunError
from benchmarks.openrouter_savings.run import DEFAULT_EMBEDDING_MODEL, Plan, Result, run
from benchmarks.openrouter_savings.target import THREE_WAYS, choose_target
from benchmarks.openrouter_savings.workloads import WORKLOADS, Workload
from proxy.util.units import printable

DEFAULT_MODEL = "openai/gpt-4o-mini"
MAX_FLAG_USD = 10_000
EXIT_MISMATCH, EXIT_CANNOT_RUN, EXIT_CAP = 1, 2, 3

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


def _dollars(given: str | Decimal) -> Decimal:
    try:
        if 0 < (usd := Decimal(str(given).strip().removeprefix("$"))) <= MAX_FLAG_USD:
            return usd
    except InvalidOperation:
        pass
    raise typer.BadParameter(f"give US dollars above 0 and up to {MAX_FLAG_USD}, such as 0.25.")


@app.command()
def savings(
    simulate: Annotated[
        bool,
        typer.Option("--simulate", help="Call a built-in stand-in: no key, no network, simulated tokens."),
    ] = False,
    upstream: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Call this OpenAI-style base URL in place of OpenRouter."),
    ] = None,
    key_env: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The variable that holds a key for --upstream. Else it gets none."),
    ] = None,
    model: Annotated[str, typer.Option(metavar="ID", help="The model to ask for.")] = DEFAULT_MODEL,
    embedding_model: Annotated[
        str, typer.Option(metavar="ID", help="The model for the re-index, which is skipped if it fails.")
    ] = DEFAULT_EMBEDDING_MODEL,
    max_usd: Annotated[
        Decimal, typer.Option(parser=_dollars, metavar="USD", help="The spending cap for the whole run.")
    ] = Decimal("0.25"),
    max_price: Annotated[
        Decimal,
        typer.Option(parser=_dollars, metavar="USD", help="The most that a million tokens may cost."),
    ] = Decimal(2),
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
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
        report.show(result, _console())

    for problem in result.problems:
        _complain(f"MISMATCH in {problem}.")
    if result.stopped_by_cap:
        _complain(
            f"Stopped after {len(result.exchanges)} requests: more could pass the cap of ${max_usd:f}. "
            "Raise --max-usd to finish."
        )
    return EXIT_MISMATCH if result.problems else EXIT_CAP if result.stopped_by_cap else 0


def _run_with_progress(plan: Plan) -> Result:
    console = _console(stderr=True)
    with Progress(
        *Progress.get_default_columns()[:2],
        MofNCompleteColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ) as progress:
        bar = progress.add_task("Starting a proxy", total=sum(workload.requests for workload in WORKLOADS))

        def on_workload(workload: Workload) -> None:
            progress.update(bar, description=workload.intent)
            console.print(f"Running {workload.intent}: {workload.description}", style="dim")

        return asyncio.run(run(plan, on_workload, lambda: progress.advance(bar)))


def _console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def _complain(message: str) -> None:
    print(f"openrouter-savings: {printable(message)}", file=sys.stderr)


def main() -> None:
    # Leave as on Ctrl-C, so that the proxy is stopped and its store removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status = app(prog_name="openrouter-savings", standalone_mode=False)
    except RunError as error:
        _complain(str(error))
        status = EXIT_CANNOT_RUN
    except typer.TyperException as error:
        _complain(error.format_message())
        status = EXIT_CANNOT_RUN
    sys.exit(status)
