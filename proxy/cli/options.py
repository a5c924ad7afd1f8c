"""Defines the flags that commands share, parses their values, and opens a command's store."""

import functools
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import click

from proxy.decision.controls import check_name
from proxy.decision.scope import parse_scope
from proxy.errors import UsageError
from proxy.limits import MAX_PAGE_SIZE
from proxy.server import loop
from proxy.settings import parse_secret
from proxy.util.units import now_ms, parse_duration_s, parse_moment_ms
from storage.interfaces import Store
from storage.location import Location, StoreKind, opened
from storage.records import Filter

T = TypeVar("T")
Given = TypeVar("Given")
Function = Callable[..., Any]
Decorator = Callable[[Function], Function]


def parse_flag(flag: str, parse: Callable[[Given], T], given: Given) -> T:
    """Call `parse`, and turn its ValueError into one line that names the flag."""
    try:
        return parse(given)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint=flag) from None


class Parser(click.ParamType[Any]):
    """The type of a flag whose text goes through a function that raises ValueError.

    With `raw`, the function gets a file's value as it stands, which may be a table.
    """

    def __init__(self, name: str, parse: Callable[[Any], object], *, raw: bool = False) -> None:
        self.name = name
        self._parse = parse if raw else lambda value: parse(str(value))

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return self.name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


def one_of(choices: Mapping[str, object] | Iterable[str]) -> Parser:
    """Make the type of a keyword in any letter case. It gives the enum's member, or the mapping's value."""
    values = choices if isinstance(choices, Mapping) else {str(choice): choice for choice in choices}

    def parse(text: str) -> object:
        if (word := text.strip().lower()) not in values:
            raise ValueError(f"{text!r} is not one of {', '.join(values)}")
        return values[word]

    return Parser("|".join(values), parse)


def _parse_label(text: str) -> str:
    if not text.encode():
        raise ValueError("it is empty")  # As from an unset shell variable, which must not mean "everything".
    return text


DURATION = Parser("DURATION", parse_duration_s)
TIME = Parser("TIME", lambda text: parse_moment_ms(text, now_ms()))
LABEL = Parser("TEXT", _parse_label)
SCOPE = Parser("SCOPE", lambda text: parse_scope(_parse_label(text)))
NAME = Parser("NAME", lambda text: check_name(text.strip()))
PATH = click.Path(path_type=Path, readable=False)


class Setting(click.Option):
    """A flag that is also a variable, `RUNIC_` and its name, and a key of `runic.toml`."""

    def __init__(self, names: list[str], **attributes: Any) -> None:
        self.key = names[0].partition("/")[0].removeprefix("--")
        attributes["envvar"] = "RUNIC_" + self.key.replace("-", "_").upper()
        attributes.setdefault("show_default", True)
        super().__init__(names, show_envvar=True, **attributes)


setting = functools.partial(click.option, cls=Setting)

store = setting(
    "--store",
    type=Parser("STORE", Location.parse),
    default="",
    show_default="a SQLite file in your data folder",
    help="A file path, postgresql://… or memory.",
)
stale_after = setting(
    "--stale-after", "stale_after_s", type=DURATION, default="24h", help="Mark older entries as stale."
)
cassette = click.option(
    "--cassette", type=click.Path(exists=True), help="Look into this cassette, in place of the store."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def page_size(default: int) -> Decorator:
    size = click.IntRange(1, MAX_PAGE_SIZE)
    return click.option("--limit", type=size, default=default, show_default=True, help="At most so many.")


_FILTERS = {
    "since": click.option("--since", "since_ms", type=TIME, help="From this ISO 8601 time, or an age: 7d."),
    "until": click.option("--until", "until_ms", type=TIME, help="Before this time or age."),
    "before": click.option(
        "--before", "--until", "until_ms", type=TIME, help="Stored before this time or age."
    ),
    "intent": click.option("--intent", type=LABEL, help="Only this intent."),
    "model": click.option("--model", type=LABEL, help="Only this model."),
    "session": click.option("--session", type=LABEL, help="Only this session."),
    "caller": click.option("--caller", type=LABEL, help="Only this access token's name."),
    "upstream": click.option("--upstream", type=LABEL, help="Only this upstream: default, or its name."),
    "run": click.option("--run", type=LABEL, help="Only the runs of this name."),
    "scope": click.option("--scope", type=SCOPE, help="Only this scope, as `runic scopes` lists it."),
}
LABELS = ("intent", "model", "session", "caller", "scope")
EVENT_LABELS = (*LABELS, "upstream", "run")


def combine(*decorators: Decorator) -> Decorator:
    """Apply decorators as if they were written in this order, from the top."""
    return lambda function: functools.reduce(
        lambda inner, outer: outer(inner), reversed(decorators), function
    )


def take_fields(record: type, given: dict[str, Any]) -> dict[str, Any]:
    """Remove and return the flags that are named like a field of the dataclass."""
    return {field.name: given.pop(field.name) for field in fields(record) if field.name in given}


def filters(*names: str) -> Decorator:
    """Add these filter flags. The command gets them, and any flag named like a filter, as `where`."""

    def pass_filter(command: Function) -> Function:
        @functools.wraps(command)
        def with_filter(*arguments: Any, **given: Any) -> Any:
            return command(*arguments, where=Filter(**take_fields(Filter, given)), **given)

        return with_filter

    return combine(*(_FILTERS[name] for name in names), pass_filter)


def read_key_env(variable: str) -> str:
    """Read the key that --key-env names. A key on a command line would be kept in the shell's history."""
    if not (key := parse_flag("--key-env", parse_secret, os.environ.get(variable, ""))):
        raise UsageError("--key-env must be the name of a variable that holds an API key")
    return key


def with_store(
    location: Location,
    work: Callable[[Store], Awaitable[T]],
    *,
    cassette: str | None = None,
    write: bool = False,
    create: bool = False,
) -> T:
    """Open the store, or a cassette in its place, and do the work.

    Only `write` or `create` lets the store be changed or upgraded.
    """

    async def session() -> T:
        if cassette:
            from proxy.cassette.cassette import Cassette
            from proxy.cassette.transfer import open_as_store

            return await work(await open_as_store(Cassette(cassette)))
        if location.kind is StoreKind.MEMORY:
            raise UsageError("a memory store lives inside its server; ask that server's routes instead")
        # A named file that is missing is a typing mistake. The default store is merely unused so far.
        may_be_missing = create or location == Location.parse(None)
        async with opened(location, create=may_be_missing, read_only=not (write or create)) as store:
            return await work(store)

    return loop.run_command(session())


def _pass_store(command: Function, *, write: bool = False) -> Function:
    """Run an async command with the open store as its first argument."""

    @functools.wraps(command)
    def with_open_store(store: Location, cassette: str | None = None, **given: Any) -> Any:
        return with_store(store, functools.partial(command, **given), cassette=cassette, write=write)

    return with_open_store


reads_store = combine(store, _pass_store)
writes_store = combine(store, functools.partial(_pass_store, write=True))
reads_store_or_cassette = combine(cassette, reads_store)
