"""The `runic runs` commands."""

import shlex

import click

from proxy import limits
from proxy.cli import config, options
from proxy.cli.terminal import print_json, print_table
from proxy.dialects.jsontext import Json
from proxy.errors import UsageError
from proxy.explain import run_calls
from proxy.explain.run_diff import describe_parting, describe_rest, diff_json
from proxy.explain.wording import cut
from proxy.util.prose import print_prose
from proxy.util.units import counted, format_moment, printable, show_usd, to_nano_usd
from storage.interfaces import Store
from storage.location import Location
from storage.records import ALL, Run

COMMAND_CHARS = 60
DID_CHARS = 70

limit = click.option(
    "--limit",
    type=click.IntRange(1, limits.MAX_PAGE_SIZE),
    default=20,
    show_default=True,
    help="At most so many.",
)


@click.group()
def runs() -> None:
    """List, show and compare the runs of programs."""


async def _find(store: Store, name: str | None) -> Run:
    if run := await run_calls.find_run(store, name and name.strip(), ALL):
        return run
    if name is None:
        raise UsageError("there is no run yet; `runic run -- COMMAND` makes one")
    raise UsageError(f"there is no run {name!r}; `runic runs list` lists them")


def _dollars(reported: float, list_price: float | None) -> str:
    """Show a cost. A list price is marked, and never added to a reported one."""
    parts = [show_usd(to_nano_usd(reported))] * bool(reported or not list_price)
    return " + ".join(parts + [f"{show_usd(to_nano_usd(list_price or 0))} list"] * bool(list_price))


def _money(run: Json, side: str) -> str:
    return _dollars(run[f"cost{side}Usd"], run[f"listPrice{side}Usd"])


def _headline(run: Json) -> str:
    ended = "no exit status" if run["exitStatus"] is None else f"exit status {run['exitStatus']}"
    command = f"{cut(shlex.join(run['command']))}, " * bool(run["command"])
    return printable(
        f"{run['name']}: {command}{format_moment(run['startedAt'])}, {ended}. "
        f"{counted(run['misses'], 'miss', 'misses')} spent {_money(run, 'Spent')}; "
        f"{counted(run['hits'], 'hit')} saved {_money(run, 'Saved')}."
    )


@runs.command("list")
@config.nearest_file
@limit
@click.option(
    "--after", type=click.IntRange(0, 2**63 - 1), metavar="NEXT", help="The `next` of the page before."
)
@options.store
@options.or_cassette
@options.as_json
def list_runs(limit: int, after: int | None, store: Location, as_json: bool) -> None:
    """List runs, newest first."""
    page = options.with_store(store, lambda opened: run_calls.runs_page_json(opened, ALL, limit, after))
    if as_json:
        return print_json(page)
    if not page["runs"]:
        return print("There is no run yet. `runic run -- COMMAND` makes one.")
    rows = [
        (
            *(run["name"], format_moment(run["startedAt"]), cut(shlex.join(run["command"]), COMMAND_CHARS)),
            "" if run["exitStatus"] is None else run["exitStatus"],
            *(run["hits"], run["misses"], _money(run, "Spent"), _money(run, "Saved")),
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
        did = f"{cut(call['preview'], DID_CHARS // 2)} → {did}"
    number = f"{call['n']}" + f" (fork {call['forkAt']})" * (call["forkAt"] != call["n"])
    known = call["costKnown"] or call["listPriceUsd"] is not None
    cost = _dollars(call["costUsd"], call["listPriceUsd"]) if known else "unknown" * bool(call["eventId"])
    place = f"{call['conversation']}.{call['turn']}"
    return [number, place, result, call["signature"][:12], cut(did, DID_CHARS), call["tokens"], cost]


@runs.command()
@click.argument("name", metavar="[RUN]", required=False)
@config.nearest_file
@options.store
@options.or_cassette
@options.as_json
def show(name: str | None, store: Location, as_json: bool) -> None:
    """Show the calls of a RUN, by its name or id. The default is the last run."""

    async def read(opened: Store) -> Json:
        return await run_calls.run_with_calls_json(opened, await _find(opened, name), ALL)

    run = options.with_store(store, read)
    if as_json:
        print_json(run)
        return
    print_prose(f"Run {_headline(run)}")
    if run["calls"]:
        print()
        headings = ("Call", "Turn", "Result", "Signature", "What it did", "Tokens", "Cost")
        print_table(headings, map(_call_row, run["calls"]), text_columns=5)


def _print_diff(found: Json) -> None:
    print_prose(f"A is {_headline(found['a'])}", f"B is {_headline(found['b'])}", "")
    for parting in found["partings"]:
        headline, *details = describe_parting(parting)
        print_prose(f"B parted from A {headline}", *(f"  {line}" for line in details))
        for side, rest in parting["after"].items():
            if rest["calls"]:
                spent = show_usd(to_nano_usd(rest["costSpentUsd"]))
                print_prose(f"  From there {side.upper()} made {describe_rest(rest)}, and spent {spent}:")
                print(*(f"    {printable(cut(did, DID_CHARS))}" for did in rest["did"]), sep="\n")
        print()
    if found["partingsLeftOut"]:
        print(f"And {counted(found['partingsLeftOut'], 'more conversation')}. Raise --limit to see them.")
    elif not found["partings"]:
        print("They made the same requests, and got the same answers.")


@runs.command()
@click.argument("names", metavar="[A B]", nargs=-1)
@config.nearest_file
@limit
@options.store
@options.as_json
def diff(names: tuple[str, ...], limit: int, store: Location, as_json: bool) -> None:
    """Show where each conversation of run B parted from run A.

    The default is the last run, and the one of that command before it. One name stands for B.
    """
    if len(names) > 2:
        raise click.UsageError("name two runs at most")

    async def read(opened: Store) -> Json:
        b = await _find(opened, names[-1] if names else None)
        for a in (
            [await _find(opened, names[0])] if names[1:] else await run_calls.earlier_runs(opened, b, ALL)
        ):
            return await diff_json(opened, a, b, ALL, limit)
        raise UsageError(f"{b.name} is the first run of its command; name two runs to compare")

    (print_json if as_json else _print_diff)(options.with_store(store, read))
