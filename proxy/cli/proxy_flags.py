"""Defines the flags that `serve` and `run` share, and makes `Settings` of them."""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any

import click
from click.core import ParameterSource

from proxy import presets
from proxy.cli import config, options
from proxy.cli.options import Function, Parser, Setting, one_of, setting
from proxy.decision.controls import check_name
from proxy.decision.rules.patterns import check_patterns
from proxy.decision.rules.reading import rules_from_table
from proxy.settings import Settings, parse_secret
from proxy.upstreams import DEFAULT, OPENROUTER, parse_price, parse_url, split_name
from proxy.util.rules import Rules

_BETWEEN_PAIRS = r"[\r\n]|(?<![=,\s])[,\s]+(?=[^\s,=]+=[^=\s]|https?://)"
RULE_KINDS = ("ignore", "mask", "rename", "preset")


def split_pairs(variable: str) -> list[str]:
    """Split a variable into `NAME=VALUE` pairs, at line ends, commas or spaces."""
    return _split_variable(variable, _BETWEEN_PAIRS)


def _split_variable(variable: str, separator: str) -> list[str]:
    return list(filter(str.strip, re.split(separator, os.environ.get(variable, "").removeprefix("\ufeff"))))


class ListSetting(Setting):
    """A repeatable flag whose values add up from the command line, the variable and the file."""

    separator = "[\r\n]"

    def read_sources(self, ctx: click.Context, opts: Mapping[str, Any]) -> list[Sequence[Any]]:
        typed, in_file = opts.get(str(self.name)), (ctx.default_map or {}).get(str(self.name), ())
        in_variable = _split_variable(str(self.envvar), self.separator)
        return [typed if isinstance(typed, list) else (), in_variable, in_file]

    def consume_value(self, ctx: click.Context, opts: Mapping[str, Any]) -> tuple[Any, ParameterSource]:
        return list(chain(*self.read_sources(ctx, opts))), ParameterSource.COMMANDLINE


class NamedSetting(ListSetting):
    """A repeatable flag of `NAME=VALUE` pairs. Name by name, it beats the variable and the file."""

    separator = _BETWEEN_PAIRS

    def read_sources(self, ctx: click.Context, opts: Mapping[str, Any]) -> list[Sequence[Any]]:
        sources = super().read_sources(ctx, opts)
        for source in sources:
            pairs = set(self.type_cast_value(ctx, source))
            if len(dict(pairs)) < len(pairs):
                raise click.BadParameter("it has two values for one name; give each its NAME=", ctx, self)
        return sources[::-1]

    def process_value(self, ctx: click.Context, value: Any) -> dict[str, Any]:
        return dict(super().process_value(ctx, value))


def _rule_flag(kind: str, metavar: str, help: str) -> options.Decorator:
    def parse(item: Any) -> Rules:
        if kind in ("ignore", "preset") and not isinstance(item, str):
            raise ValueError("each item must be a string")
        return presets.load(item, files=True) if kind == "preset" else rules_from_table({kind: [item]})

    return setting(
        f"--{kind}", cls=ListSetting, multiple=True, type=Parser(metavar, parse, raw=True), help=help
    )


rule_flags = options.combine(
    _rule_flag(
        "ignore", "POINTER", "The field at this JSON Pointer does not count. Repeat it, or use commas."
    ),
    _rule_flag(
        "mask",
        "PATTERN",
        "Text that this RE2 pattern matches does not count. Begin it with (?at=PLACE) to hold it to a place.",
    ),
    _rule_flag(
        "rename", "PATTERN", "Text that this RE2 pattern matches is a name, which a hit swaps for this run's."
    ),
    _rule_flag(
        "preset",
        "NAME,…",
        "Rules that `runic presets` lists, or those of a .toml file. Repeat it, or use commas.",
    ),
)


def take_rules(given: dict[str, Any]) -> Rules:
    """Remove the values of `rule_flags` from a command's arguments, and add them up."""
    rules = sum((rule for kind in RULE_KINDS for rule in given.pop(kind)), Rules())
    options.parse_flag("--mask and --rename", check_patterns, (*rules.mask, *rules.rename))
    return rules


def _named_flag(flag: str, dest: str, metavar: str, parse: Callable[[str], object], help: str) -> Function:
    return click.option(flag, dest, cls=NamedSetting, type=Parser(metavar, parse), multiple=True, help=help)


def _with_name(parse: Callable[[str], object]) -> Callable[[str], object]:
    def parse_pair(text: str) -> tuple[str, object]:
        name, value = split_name(text)
        return name, parse(value)

    return parse_pair


upstream_flag = _named_flag(
    "--upstream",
    "named_upstreams",
    "[NAME=]URL",
    _with_name(parse_url),
    "The default upstream's base URL, which is OpenRouter's unless given. With a NAME, one to serve below "
    "/via/NAME/; openai, anthropic and gemini are built in. Repeat it for more.",
)
upstream_key_flag = _named_flag(
    "--upstream-key",
    "named_keys",
    "[NAME=]KEY",
    _with_name(parse_secret),
    "The API key that access tokens spend, at the default upstream or a named one. Repeat it for more.",
)


def _working_folders() -> tuple[str, ...]:
    """Spell the folder as the system does, and as the shell does if it came there through a link."""
    folders = []
    with contextlib.suppress(OSError):
        folders.append(os.getcwd())
        if os.path.isabs(typed := os.environ.get("PWD", "")) and os.path.samefile(typed, folders[0]):
            folders.append(typed)
    return tuple(dict.fromkeys(folders))


def _pass_settings(command: Function) -> Function:
    @functools.wraps(command)
    def with_settings(**given: Any) -> Any:
        fields = options.take_fields(Settings, given)
        fields["upstream"] = fields["named_upstreams"].pop(DEFAULT, OPENROUTER.url)
        fields["upstream_key"] = fields.get("named_keys", {}).pop(DEFAULT, None)
        return command(Settings(**fields, rules=take_rules(given), folders=_working_folders()), **given)

    return with_settings


proxy_flags = options.combine(
    upstream_flag,
    _named_flag(
        "--price",
        "prices",
        "MODEL=IN,OUT",
        parse_price,
        "A model's list price, in dollars a million input and output tokens. Repeat it for more.",
    ),
    options.store,
    options.stale_after,
    setting("--require-intent", is_flag=True, help="Cache only requests that name an intent."),
    setting("--offline", is_flag=True, help="Never call the upstream: a miss gets 412."),
    rule_flags,
    setting(
        "--hit-usage",
        "zero_hit_usage",
        type=one_of({"original": False, "zero": True}),
        default="original",
        help="The usage that a hit reports.",
    ),
    setting("--keep-params/--no-keep-params", default=True, help="Store prompts, to explain misses."),
    setting(
        "--scope",
        type=Parser("NAME", lambda text: check_name(text.strip().removeprefix("name:"))),
        help="One scope for every caller. Loopback only.",
    ),
    setting("--media", is_flag=True, help="Cache images, speech and transcriptions too."),
    setting(
        "--embeddings",
        "per_input",
        type=one_of({"batch": False, "per-input": True}),
        default="batch",
        help="Cache embeddings by the batch, or by the input.",
    ),
    setting(
        "--settle",
        type=one_of({"auto": None, "on": True, "off": False}),
        default="auto",
        help="Ask the upstream for costs that its replies left out. With auto, only OpenRouter is asked.",
    ),
    _pass_settings,
)
"""Adds the flags. The command's first argument gets them, and any of its own that is named like a field."""

command_flags = options.combine(
    click.argument("command", nargs=-1, required=True),
    config.nearest_file,
    setting("--intercept", is_flag=True, help="Also catch code that has an upstream's https URL written in."),
)
"""What the commands that start a program share."""
