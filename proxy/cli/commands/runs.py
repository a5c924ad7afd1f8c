"""`runic runs`: lists, shows and compares runs."""

import shlex

import click

from proxy.cli import config, options
from proxy.cli.terminal import print_json, print_table
from proxy.dialects.jsontext import Json
from proxy.errors import UsageError
from proxy.explain import run_calls
from proxy.explain.run_diff import describe_divergence, describe_rest, diff_json
from proxy.explain.wording import shorten
from proxy.util.prose import print_prose
from proxy.util.units import counted, format_moment, printable, show_cost, show_usd, to_nano_usd
from storage.interfaces import Store
from storage.records import ALL, Run

COMMAND_CHARS = 60
DID_CHARS = 70


@click.group()
def runs() -> None:
    """List, show and compare the runs of programs."""


async def _find_run(store: Store, name: str | None) -> Run:
    if run := await run_calls.find_run(store, name and name.strip(), ALL):
        return run
    if name is None:
        raise UsageError("there is no run yet; `runic run -- COMMAND` makes one")
    raise UsageError(f"there is no run {name!r}; `runic runs list` lists them")


def _format_cost(reported: float, list_price: float | None) -> str:
    return show_cost(to_nano_usd(reported), to_nano_usd(list_price or 0))


def _format_total(run: Json, side: str) -> str:
    return _format_cost(run[f"cost{side}Usd"], run[f"listPrice{side}Usd"])


def _describe_run(run: Json) -> str:
    ended = "no exit status" if run["exitStatus"] is None else f"exit status {run['exitStatus']}"
    command = f"{shorten(shlex.join(run['command']))}, " * bool(run["command"])
    return printable(
        f"{run['name']}: {command}{format_moment(run['startedAt'])}, {ended}. "
        f"{counted(run['misses'], 'miss', 'misses')} spent {_format_total(run, 'Spent')}; "
        f"{counted(run['hits'], 'hit')} saved {_format_total(run, 'Saved')}."
    )


@runs.command("list")
@config.nearest_file
@options.page_size(20)
@click.option(
    "--after", type=click.IntRange(0, 2**63 - 1), metavar="NEXT", help="The `next` of the page before."
)
@options.reads_store_or_cassette
@options.as_json
async def list_runs(store: Store, limit: int, after: int | None, as_json: bool) -> None:
    """List runs, newest first."""
    page = await run_calls.runs_page_json(store, ALL, limit, after)
    if as_json:
        return print_json(page)
    if not page["runs"]:
        return print("There is no run yet. `runic run -- COMMAND` makes one.")
    rows = [
        (
            *(
                run["name"],
                format_moment(run["startedAt"]),
                shorten(shlex.join(run["command"]), COMMAND_CHARS),
            ),
            "" if run["exitStatus"] is None else run["exitStatus"],
            *(run["hits"], run["misses"], _format_total(run, "Spent"), _format_total(run, "Saved")),
        )
        for run in page["runs"]
    ]
    print_table(
        ("Run", "Started", "Command", "Exit", "Hits", "Misses", "Spent", "Saved"), rows, text_columns=3
    )
    if page["next"]:
        print(f"For older runs, add --after {page['next']}.")
    return None


def _call_row(call: Json) -> list[object]:
    result = call["kind"] if call["status"] < 400 else f"failed ({call['status']})"
    if call["outcome"] not in (None, "stored"):
        result += f" ({call['outcome']})"
    elif call["masked"] or call["renamed"]:
        result += " (rule)"
    did = "(erased)" if call["erased"] else call["answerPreview"] or call["route"]
    if call["turn"] == 1 and call["preview"]:
        did = f"{shorten(call['preview'], DID_CHARS // 2)} → {did}"
    number = f"{call['n']}" + f" (fork {call['forkAt']})" * (call["forkAt"] != call["n"])
    known = call["costKnown"] or call["listPriceUsd"] is not None
    cost = _format_cost(call["costUsd"], call["listPriceUsd"]) if known else "unknown" * bool(call["eventId"])
    place = f"{call['conversation']}.{call['turn']}"
    return [number, place, result, call["signature"][:12], shorten(did, DID_CHARS), call["tokens"], cost]


@runs.command()
@click.argument("name", metavar="[RUN]", required=False)
@config.nearest_file
@options.reads_store_or_cassette
@options.as_json
async def show(store: Store, name: str | None, as_json: bool) -> None:
    """Show the calls of a RUN, by its name or id. The default is the last run."""
    run = await run_calls.run_with_calls_json(store, await _find_run(store, name), ALL)
    if as_json:
        print_json(run)
        return
    print_prose(f"Run {_describe_run(run)}")
    if run["calls"]:
        print()
        headings = ("Call", "Turn", "Result", "Signature", "What it did", "Tokens", "Cost")
        print_table(headings, map(_call_row, run["calls"]), text_columns=5)


def _print_diff(found: Json) -> None:
    print_prose(f"A is {_describe_run(found['a'])}", f"B is {_describe_run(found['b'])}", "")
    for parting in found["partings"]:
        headline, *details = describe_divergence(parting)
        print_prose(f"B parted from A {headline}", *(f"  {line}" for line in details))
        for side, rest in parting["after"].items():
            if rest["calls"]:
                spent = show_usd(to_nano_usd(rest["costSpentUsd"]))
                print_prose(f"  From there {side.upper()} made {describe_rest(rest)}, and spent {spent}:")
                print(*(f"    {printable(shorten(did, DID_CHARS))}" for did in rest["did"]), sep="\n")
        print()
    if found["partingsLeftOut"]:
        print(f"And {counted(found['partingsLeftOut'], 'more conversation')}. Raise --limit to see them.")
    elif not found["partings"]:
        print("They made the same requests, and got the same answers.")


@runs.command()
@click.argument("names", metavar="[A B]", nargs=-1)
@config.nearest_file
@options.page_size(20)
@options.reads_store
@options.as_json
async def diff(store: Store, names: tuple[str, ...], limit: int, as_json: bool) -> None:
    """Show where each conversation of run B parted from run A.

    The default is the last run, and the one of that command before it. One name stands for B.
    """
    if len(names) > 2:
        raise click.UsageError("name two runs at most")
    b = await _find_run(store, names[-1] if names else None)
    earlier = [await _find_run(store, names[0])] if names[1:] else await run_calls.earlier_runs(store, b, ALL)
    if not earlier:
        raise UsageError(f"{b.name} is the first run of its command; name two runs to compare")
    (print_json if as_json else _print_diff)(await diff_json(store, earlier[0], b, ALL, limit))
