"""Options that several commands share, and the way to the store."""

import os
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, TypeVar

import typer

from proxy.decision.scope import key_scope, parse_scope
from proxy.errors import UsageError
from proxy.server import loop
from proxy.util.units import now_ms, parse_moment_ms
from storage.interfaces import Store
from storage.location import Kind, Location, opened
from storage.records import Filter

T = TypeVar("T")
Given = TypeVar("Given")


def parsed(flag: str, read: Callable[[Given], T], given: Given) -> T:
    """A ValueError from `read` becomes one line that names the flag."""
    try:
        return read(given)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=flag) from None


StoreOption = Annotated[
    str | None,
    typer.Option(
        "--store",
        envvar="RUNIC_STORE",
        metavar="STORE",
        show_default="a SQLite file in your data folder",
        help="A file path, postgresql://… or memory.",
    ),
]
UpstreamOption = Annotated[
    str, typer.Option(envvar="RUNIC_UPSTREAM", metavar="URL", help="The upstream's base URL.")
]
StaleAfterOption = Annotated[
    str,
    typer.Option(
        envvar="RUNIC_STALE_AFTER", metavar="DURATION", help="Mark entries older than this as stale."
    ),
]

KeyEnvOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Or: the scope of the API key in this environment variable."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
SinceOption = Annotated[
    str | None, typer.Option(metavar="TIME", help="From this ISO 8601 time, or an age: 7d.")
]
UntilOption = Annotated[str | None, typer.Option(metavar="TIME", help="Before this time or age.")]
IntentOption = Annotated[str | None, typer.Option(help="Only this intent.")]
ModelOption = Annotated[str | None, typer.Option(help="Only this model.")]
SessionOption = Annotated[str | None, typer.Option(help="Only this session.")]
CallerOption = Annotated[str | None, typer.Option(help="Only this access token's name.")]
ScopeOption = Annotated[str | None, typer.Option(help="Only this scope, as `runic scopes` lists it.")]


def moment_ms(flag: str, text: str | None) -> int | None:
    return None if text is None else parsed(flag, lambda text: parse_moment_ms(text, now_ms()), text)


def filter_of(*, since: str | None = None, until: str | None = None, **labels: Any) -> Filter:
    """An empty value, as from an unset shell variable, is refused: it must not mean "everything"."""
    for name, value in labels.items():
        if value is not None and not parsed(f"--{name}", str.encode, value):
            raise typer.BadParameter("it is empty", param_hint=f"--{name}")
    if scope := labels.get("scope"):
        labels["scope"] = parsed("--scope", parse_scope, scope)
    return Filter(since_ms=moment_ms("--since", since), until_ms=moment_ms("--until", until), **labels)


def location_of(text: str | None) -> Location:
    return parsed("--store", Location.parse, text or "")


def scope_of(scope: str | None, key_env: str | None) -> str | None:
    """The key comes through a variable, since a command line is kept in history and shown to other users."""
    if key_env is None:
        return None if scope is None else filter_of(scope=scope).scope
    if scope is not None:
        raise UsageError("give --scope or --key-env, not both")
    if not (key := os.environ.get(key_env, "").strip()):
        raise UsageError("--key-env must be the name of a variable that holds an API key")
    return key_scope((os.fsencode(key),))


def with_store(text: str | None, work: Callable[[Store], Awaitable[T]], *, create: bool = False) -> T:
    """Open the store, do the work and close it. A server may be running on the store meanwhile."""
    location = location_of(text)
    if location.kind is Kind.MEMORY:
        raise UsageError("a memory store lives inside its server; ask that server's routes instead")

    async def session() -> T:
        # A named file that is missing is a slip of the hand. The default store is merely unused so far.
        async with opened(location, create=create or not text) as store:
            return await work(store)

    return loop.run(session())
