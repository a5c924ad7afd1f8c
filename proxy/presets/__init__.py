"""Loads presets: named lists of ignores, masks and renames, kept as TOML files."""

import tomllib
from dataclasses import replace
from functools import cache
from pathlib import Path

from proxy.decision.rules.reading import RULE_LISTS, rules_from_table
from proxy.util.rules import Rules
from proxy.util.toml_file import find_line, read_toml

_FOLDER = Path(__file__).parent
_SUFFIX = ".toml"


@cache
def names() -> tuple[str, ...]:
    return tuple(sorted(file.stem for file in _FOLDER.glob(f"*{_SUFFIX}")))


def preset_of(rule: str) -> str | None:
    """Name the shipped preset that a mask or a rename comes from. Of two, the smaller is the better name."""
    holders = {name: own for name in names() if rule in (own := _shipped(name).mask + _shipped(name).rename)}
    return min(holders, key=lambda name: len(holders[name]), default=None)


def load(listed: str, *, files: bool = False) -> Rules:
    """Add up presets that are separated by commas. Raises ValueError.

    Only the command line may name files: a header comes from someone who may not read this machine's.
    """
    whole = listed.strip()
    if files and whole.lower().endswith(_SUFFIX) and Path(whole).is_file():  # Its name may hold a comma.
        return _load_file(whole)
    rules = Rules()
    for item in _items(listed):
        if not item.lower().endswith(_SUFFIX):
            rules += _shipped(item.lower())
        elif files:
            rules += _load_file(item)
        else:
            raise ValueError(
                f"{item!r} is a file, which only --preset takes; name one of {', '.join(names())}"
            )
    return rules


def as_file(listed: str) -> str:
    """Write shipped presets as one file, with each rule under its preset's name. Raises ValueError."""
    sources = {name.lower(): _read_source(name.lower()) for name in _items(listed)}
    if len(sources) == 1:
        return sources.popitem()[1]
    lines = [f"# {name}: {text.splitlines()[0].removeprefix('# ')}" for name, text in sources.items()]
    for kind in RULE_LISTS:
        lines += ["", f"{kind} = ["]
        for name, text in sources.items():
            if rules := tomllib.loads(text).get(kind):
                lines += [f"    # {name}", *(f"    {_toml_literal(rule)}," for rule in rules)]
        lines.append("]")
    return "\n".join(lines) + "\n"


def _toml_literal(rule: str | dict[str, str]) -> str:
    if isinstance(rule, dict):
        return "{" + ", ".join(f"{key} = {_toml_literal(text)}" for key, text in rule.items()) + "}"
    return f"'''{rule}'''" if "'" in rule else f"'{rule}'"


def _items(listed: str) -> list[str]:
    return [item.strip() for item in listed.split(",") if item.strip()]


def _read_source(name: str) -> str:
    if name not in names():
        raise ValueError(f"there is no preset {name!r}; there are {', '.join(names())}")
    return (_FOLDER / f"{name}{_SUFFIX}").read_text(encoding="utf-8")


@cache
def _shipped(name: str) -> Rules:
    return _as_preset(tomllib.loads(_read_source(name)))


def _load_file(path: str) -> Rules:
    try:
        text, table = read_toml(Path(path).expanduser())
        for key, value in table.items():
            for item in (value or [[]]) if isinstance(value, list) else [value]:
                try:
                    rules_from_table({key: item})
                except ValueError as error:
                    line = find_line(text, key, item if key in RULE_LISTS else None)
                    raise ValueError(f"line {line}: {error}") from None
        return _as_preset(table)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _as_preset(table: dict[str, object]) -> Rules:
    rules = rules_from_table(table)
    return replace(rules, ignore=(), preset_ignore=rules.ignore)
