"""`runic runs`: lists, shows and compares runs."""

import functools
import shlex
from contextlib import aclosing
from typing import Any
from urllib.parse import quote

import click
from click.core import ParameterSource

from proxy.cli import config, options
from proxy.cli.terminal import print_json, print_table
from proxy.dialects.jsontext import Json
from proxy.errors import RefusalError, UsageError
from proxy.explain import run_calls
from proxy.explain.run_diff import describe_divergence, describe_rest, diff_json
from proxy.explain.wording import short_signature, shorten
from proxy.server import loop
from proxy.upstreams import parse_server_url
from proxy.util.prose import print_prose
from proxy.util.units import counted, format_moment, printable, show_cost, to_nano_usd
from storage.interfaces import Store
from storage.location import Location
from storage.records import ALL, Run

COMMAND_CHARS = 60
DID_CHARS = 70
RUNS_AT_ONCE = 100


@click.group()
def runs() -> None:
    """List, show and compare the runs of programs."""


class StoredRuns:
    """Reads runs from a store, as their routes give them."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def page(self, limit: int, after: int | None) -> Json:
        return await run_calls.runs_page_json(self._store, ALL, limit, after)

    async def show(self, name: str) -> Json:
        return await run_calls.run_with_calls_json(self._store, await self._find(name), ALL)

    async def diff(self, a: str, b: str, limit: int) -> Json:
        return await diff_json(self._store, await self._find(a), await self._find(b), ALL, limit)

    async def _find(self, name: str) -> Run:
        if run := await run_calls.find_run(self._store, name, ALL):
            return run
        raise _no_such_run(name)


class ServedRuns:
    """Reads one key's runs from a team's server."""

    def __init__(self, url: str, key_env: str | None) -> None:
        from proxy.run.team_server import TeamServer  # Its HTTP client is slow to load.

        if key_env is None:
            raise UsageError("--server needs --key-env NAME, the variable that holds your key or token")
        self._credential = (("Authorization", f"Bearer {options.read_key_env(key_env)}"),)
        self._server = TeamServer(url)
        self.aclose = self._server.aclose

    async def page(self, limit: int, after: int | None) -> Json:
        return await self._get(f"runs?limit={limit}" + f"&after={after}" * (after is not None))

    async def show(self, name: str) -> Json:
        return await self._get(f"runs/{quote(name, safe='')}")

    async def diff(self, a: str, b: str, limit: int) -> Json:
        return await self._get(f"runs/{quote(a, safe='')}/diff/{quote(b, safe='')}?limit={limit}")

    async def _get(self, target: str) -> Json:
        try:
            return await self._server.ask(self._credential, "GET", target)
        except RefusalError as refusal:
            raise UsageError(printable(refusal.message)) from None


Runs = StoredRuns | ServedRuns


def _pass_runs(command: options.Function) -> options.Function:
    """Run an async command with its `Runs` as its first argument. A typed --store outranks a set server."""

    async def from_server(url: str, key_env: str | None, **given: Any) -> None:
        async with aclosing(ServedRuns(url, key_env)) as served:
            await command(served, **given)

    @options.setting(
        "--server", type=options.Parser("URL", parse_server_url), help="Read this `runic serve`."
    )
    @click.option("--key-env", metavar="NAME", help="The variable with your key or token for --server.")
    @functools.wraps(command)
    def with_runs(
        store: Location, server: str | None, key_env: str | None, cassette: str | None = None, **given: Any
    ) -> None:
        source = click.get_current_context().get_parameter_source("store")
        if server and not cassette and source is not ParameterSource.COMMANDLINE:
            loop.run_command(from_server(server, key_env, **given))
        else:
            options.with_store(store, lambda opened: command(StoredRuns(opened), **given), cassette=cassette)

    return with_runs


def _no_such_run(name: str | None) -> UsageError:
    if name is None:
        return UsageError("there is no run yet; `runic run -- COMMAND` makes one")
    return UsageError(f"there is no run {name!r}; `runic runs list` lists them")


async def _find_with_earlier(source: Runs, name: str | None) -> tuple[str, str]:
    """Find the id of the run of a command before this run or else the last, and then that run's own."""
    found, page = None, await source.page(RUNS_AT_ONCE, None)
    while True:
        for run in page["runs"]:
            if found and run["command"] == found["command"]:
                return run["id"], found["id"]
            if not found and name in (None, run["name"], run["id"]):
                found = run
        if not page["next"]:
            break
        page = await source.page(RUNS_AT_ONCE, int(page["next"]))
    if found:
        raise UsageError(f"{found['name']} is the first run of its command; name two runs to compare")
    raise _no_such_run(name)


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


def _run_row(run: Json) -> list[object]:
    command = shorten(shlex.join(run["command"]), COMMAND_CHARS)
    status = "" if run["exitStatus"] is None else run["exitStatus"]
    figures = run["hits"], run["misses"], _format_total(run, "Spent"), _format_total(run, "Saved")
    return [run["name"], format_moment(run["startedAt"]), command, status, *figures]


@runs.command("list")
@config.nearest_file
@options.page_size(20)
@click.option(
    "--after", type=click.IntRange(0, 2**63 - 1), metavar="NEXT", help="The `next` of the page before."
)
@_pass_runs
@options.cassette
@options.store
@options.as_json
async def list_runs(source: Runs, limit: int, after: int | None, as_json: bool) -> None:
    """List runs, newest first."""
    page = await source.page(limit, after)
    if as_json:
        return print_json(page)
    if not page["runs"]:
        return print("There is no run yet. `runic run -- COMMAND` makes one.")
    headings = ("Run", "Started", "Command", "Exit", "Hits", "Misses", "Spent", "Saved")
    print_table(headings, map(_run_row, page["runs"]), text_columns=3)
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
    signature = short_signature(call["signature"])
    return [number, place, result, signature, shorten(did, DID_CHARS), call["tokens"], cost]


@runs.command()
@click.argument("name", metavar="[RUN]", required=False)
@config.nearest_file
@_pass_runs
@options.cassette
@options.store
@options.as_json
async def show(source: Runs, name: str | None, as_json: bool) -> None:
    """Show the calls of a RUN, by its name or id. The default is the last run."""
    if name is None and not (last := (await source.page(1, None))["runs"]):
        raise _no_such_run(None)
    run = await source.show(last[0]["id"] if name is None else name.strip())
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
                # It holds reported dollars alone, so beside list prices it would be too low.
                spent = f", and spent {_format_cost(rest['costSpentUsd'], None)}" * (not rest["listPriceUsd"])
                print_prose(f"  From there {side.upper()} made {describe_rest(rest)}{spent}:")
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
@_pass_runs
@options.store
@options.as_json
async def diff(source: Runs, names: tuple[str, ...], limit: int, as_json: bool) -> None:
    """Show where each conversation of run B parted from run A.

    The default is the last run, and the one of that command before it. One name stands for B.
    """
    if len(names) > 2:
        raise click.UsageError("name two runs at most")
    given = [name.strip() for name in names]
    a, b = given if given[1:] else await _find_with_earlier(source, given[0] if given else None)
    (print_json if as_json else _print_diff)(await source.diff(a, b, limit))
