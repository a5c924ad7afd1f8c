"""The flags that `serve` and `run` share, and the settings that they make."""

import contextlib
import functools
import inspect
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

import typer

from proxy import presets
from proxy.cli.options import StaleAfterOption, StoreOption, UpstreamOption, location_of, parsed
from proxy.decision.controls import check_name
from proxy.decision.rules.patterns import check_patterns
from proxy.decision.rules.pointers import parse_pointers
from proxy.settings import DEFAULT_UPSTREAM, Settings, parse_upstream
from proxy.util.rules import Rules
from proxy.util.units import parse_duration_s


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


def _working_folders() -> tuple[str, ...]:
    """As the system spells it, and as the shell does if it came there through a link."""
    folders = []
    with contextlib.suppress(OSError):
        folders.append(os.getcwd())
        if os.path.isabs(typed := os.environ.get("PWD", "")) and os.path.samefile(typed, folders[0]):
            folders.append(typed)
    return tuple(dict.fromkeys(folders))


@dataclass(frozen=True)
class ProxyFlags:
    """As they were typed."""

    upstream: UpstreamOption = DEFAULT_UPSTREAM
    store: StoreOption = None
    stale_after: StaleAfterOption = "24h"
    require_intent: Annotated[
        bool,
        typer.Option(
            "--require-intent", envvar="RUNIC_REQUIRE_INTENT", help="Cache only requests that name an intent."
        ),
    ] = False
    offline: Annotated[
        bool,
        typer.Option("--offline", envvar="RUNIC_OFFLINE", help="Never call the upstream: a miss gets 412."),
    ] = False
    ignore: Annotated[
        list[str] | None,
        typer.Option(
            envvar="RUNIC_IGNORE",
            metavar="POINTER",
            help="Leave this JSON Pointer out of every request's params. Repeat it, or use commas.",
        ),
    ] = None
    mask: Annotated[
        list[str] | None,
        typer.Option(
            envvar="RUNIC_MASK",
            metavar="PATTERN",
            callback=_one_a_line,
            help="Text that this RE2 pattern matches is no part of a decision. Repeat it for more.",
        ),
    ] = None
    rename: Annotated[
        list[str] | None,
        typer.Option(
            envvar="RUNIC_RENAME",
            metavar="PATTERN",
            callback=_one_a_line,
            help="Text that this RE2 pattern matches is a name, which a hit swaps for this run's.",
        ),
    ] = None
    preset: Annotated[
        list[str] | None,
        typer.Option(
            envvar="RUNIC_PRESET",
            metavar="NAME,…",
            callback=_one_a_line,
            help="Rules that `runic presets` lists, or those of a .toml file. Repeat it, or use commas.",
        ),
    ] = None
    hit_usage: Annotated[
        HitUsage,
        typer.Option(envvar="RUNIC_HIT_USAGE", case_sensitive=False, help="The usage that a hit reports."),
    ] = HitUsage.ORIGINAL
    keep_params: Annotated[
        bool, typer.Option(envvar="RUNIC_KEEP_PARAMS", help="Store prompts with answers, to explain misses.")
    ] = True
    scope: Annotated[
        str | None,
        typer.Option(envvar="RUNIC_SCOPE", metavar="NAME", help="One scope for every caller. Loopback only."),
    ] = None
    media: Annotated[
        bool,
        typer.Option("--media", envvar="RUNIC_MEDIA", help="Cache images, speech and transcriptions too."),
    ] = False
    embeddings: Annotated[
        Embeddings,
        typer.Option(
            envvar="RUNIC_EMBEDDINGS",
            case_sensitive=False,
            help="Cache embeddings by the batch, or by the input.",
        ),
    ] = Embeddings.BATCH
    settle: Annotated[
        Settle,
        typer.Option(
            envvar="RUNIC_SETTLE",
            case_sensitive=False,
            help="Ask the upstream for costs that its replies left out. With auto, only OpenRouter is asked.",
        ),
    ] = Settle.AUTO

    def settings(self) -> Settings:
        scope = self.scope and self.scope.strip().removeprefix("name:")
        return Settings(
            store=location_of(self.store),
            upstream=parsed("--upstream", parse_upstream, self.upstream),
            stale_after_s=parsed("--stale-after", parse_duration_s, self.stale_after),
            require_intent=self.require_intent,
            offline=self.offline,
            rules=self._rules(),
            folders=_working_folders(),
            zero_hit_usage=self.hit_usage is HitUsage.ZERO,
            keep_params=self.keep_params,
            media=self.media,
            per_input=self.embeddings is Embeddings.PER_INPUT,
            settle=None if self.settle is Settle.AUTO else self.settle is Settle.ON,
            scope=None if scope is None else parsed("--scope", check_name, scope),
        )

    def _rules(self) -> Rules:
        masks = parsed("--mask", check_patterns, self.mask or [])
        own = Rules(
            ignore=parsed("--ignore", parse_pointers, self.ignore or []),
            mask=masks,
            rename=parsed("--rename", functools.partial(check_patterns, beside=masks), self.rename or []),
        )
        load = functools.partial(presets.load, files=True)
        return sum((parsed("--preset", load, text) for text in self.preset or []), own)


def with_proxy_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command these flags after its own. Its first parameter gets them, as `ProxyFlags`."""
    shared = inspect.signature(ProxyFlags).parameters
    _, *own = inspect.signature(command).parameters.values()

    @functools.wraps(command)
    def with_flags(**given: Any) -> None:
        command(ProxyFlags(**{name: given.pop(name) for name in shared}), **given)

    with_flags.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
    return with_flags
