"""Options that several commands share, and the way to the store."""

import contextlib
import os
import re
from collections.abc import Awaitable, Callable
from enum import StrEnum
from functools import partial
from typing import Annotated, Any, TypeVar

import typer

from proxy import presets
from proxy.decision.controls import check_name
from proxy.decision.patterns import check_patterns
from proxy.decision.pointers import parse_pointers
from proxy.decision.scope import key_scope, parse_scope
from proxy.errors import UsageError
from proxy.server import loop
from proxy.settings import Settings, parse_upstream
from proxy.util.rules import Rules
from proxy.util.units import now_ms, parse_duration_s, parse_moment_ms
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


class HitUsage(StrEnum):
    ORIGINAL = "original"
    ZERO = "zero"


class Embeddings(StrEnum):
    BATCH = "batch"
    PER_INPUT = "per-input"


class Settle(StrEnum):
    AUTO = "auto"
    ON = "on"
    OFF = "off"


def _one_a_line(context: typer.Context, option: typer.CallbackParam, given: list[str] | None) -> list[str]:
    """The library splits a variable at spaces, which a pattern or a path may hold."""
    source = context.get_parameter_source(option.name or "")
    if source is None or source.name != "ENVIRONMENT":
        return given or []
    lines = re.split("[\r\n]", os.environ[str(option.envvar)].removeprefix("\ufeff"))
    return [line for line in lines if line.strip()]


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
OfflineOption = Annotated[
    bool, typer.Option("--offline", envvar="RUNIC_OFFLINE", help="Never call the upstream: a miss gets 412.")
]
IgnoreOption = Annotated[
    list[str] | None,
    typer.Option(
        envvar="RUNIC_IGNORE",
        metavar="POINTER",
        help="Leave this JSON Pointer out of every request's params. Repeat it, or use commas.",
    ),
]
MaskOption = Annotated[
    list[str] | None,
    typer.Option(
        envvar="RUNIC_MASK",
        metavar="PATTERN",
        callback=_one_a_line,
        help="Text that this RE2 pattern matches is no part of a decision. Repeat it for more.",
    ),
]
RenameOption = Annotated[
    list[str] | None,
    typer.Option(
        envvar="RUNIC_RENAME",
        metavar="PATTERN",
        callback=_one_a_line,
        help="Text that this RE2 pattern matches is a name, which a hit swaps for this run's.",
    ),
]
PresetOption = Annotated[
    list[str] | None,
    typer.Option(
        envvar="RUNIC_PRESET",
        metavar="NAME,…",
        callback=_one_a_line,
        help="Rules that `runic presets` lists, or those of a .toml file. Repeat it, or use commas.",
    ),
]
HitUsageOption = Annotated[
    HitUsage,
    typer.Option(envvar="RUNIC_HIT_USAGE", case_sensitive=False, help="The usage that a hit reports."),
]
RequireIntentOption = Annotated[
    bool,
    typer.Option(
        "--require-intent", envvar="RUNIC_REQUIRE_INTENT", help="Cache only requests that name an intent."
    ),
]
SharedScopeOption = Annotated[
    str | None,
    typer.Option(envvar="RUNIC_SCOPE", metavar="NAME", help="One scope for every caller. Loopback only."),
]
StaleAfterOption = Annotated[
    str,
    typer.Option(
        envvar="RUNIC_STALE_AFTER", metavar="DURATION", help="Mark entries older than this as stale."
    ),
]
KeepParamsOption = Annotated[
    bool, typer.Option(envvar="RUNIC_KEEP_PARAMS", help="Store prompts with answers, to explain misses.")
]
MediaOption = Annotated[
    bool, typer.Option("--media", envvar="RUNIC_MEDIA", help="Cache images, speech and transcriptions too.")
]
EmbeddingsOption = Annotated[
    Embeddings,
    typer.Option(
        envvar="RUNIC_EMBEDDINGS",
        case_sensitive=False,
        help="Cache embeddings by the batch, or by the input.",
    ),
]
SettleOption = Annotated[
    Settle,
    typer.Option(
        envvar="RUNIC_SETTLE",
        case_sensitive=False,
        help="Ask the upstream for costs that its replies left out. With auto, only OpenRouter is asked.",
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


def _rules_of(ignore: list[str], mask: list[str], rename: list[str], preset: list[str]) -> Rules:
    masks = parsed("--mask", check_patterns, mask)
    own = Rules(
        ignore=parsed("--ignore", parse_pointers, ignore),
        mask=masks,
        rename=parsed("--rename", partial(check_patterns, beside=masks), rename),
    )
    return sum((parsed("--preset", partial(presets.load, files=True), text) for text in preset), own)


def _working_folders() -> tuple[str, ...]:
    """As the system spells it, and as the shell does if it came there through a link."""
    folders = []
    with contextlib.suppress(OSError):
        folders.append(os.getcwd())
        if os.path.isabs(typed := os.environ.get("PWD", "")) and os.path.samefile(typed, folders[0]):
            folders.append(typed)
    return tuple(dict.fromkeys(folders))


def settings_of(
    store: str | None,
    upstream: str,
    stale_after: str,
    require_intent: bool,
    offline: bool,
    ignore: list[str] | None,
    hit_usage: HitUsage,
    keep_params: bool,
    scope: str | None,
    media: bool,
    embeddings: Embeddings,
    settle: Settle,
    mask: list[str] | None,
    rename: list[str] | None,
    preset: list[str] | None,
) -> Settings:
    """The flags that `serve` and `run` share."""
    return Settings(
        store=location_of(store),
        upstream=parsed("--upstream", parse_upstream, upstream),
        stale_after_s=parsed("--stale-after", parse_duration_s, stale_after),
        require_intent=require_intent,
        offline=offline,
        rules=_rules_of(ignore or [], mask or [], rename or [], preset or []),
        folders=_working_folders(),
        zero_hit_usage=hit_usage is HitUsage.ZERO,
        keep_params=keep_params,
        media=media,
        per_input=embeddings is Embeddings.PER_INPUT,
        settle=None if settle is Settle.AUTO else settle is Settle.ON,
        scope=None if scope is None else parsed("--scope", check_name, scope.strip().removeprefix("name:")),
    )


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
