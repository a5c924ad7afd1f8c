"""Finds and reads `runic.toml`, whose keys give a command's settings their defaults."""

import os
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click

from proxy.cli.options import PATH, Decorator, Setting
from proxy.errors import UsageError
from proxy.util.toml_file import find_line, read_toml
from storage.location import Location

FILE_NAME = "runic.toml"
_SECRET_KEYS = ("admin-token", "upstream-key")


def find_file() -> Path | None:
    """Look in the working folder and, inside a repository, above it up to the repository's root."""
    folders = [Path.cwd(), *Path.cwd().parents]
    root = next((index for index, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    return next((file for folder in folders[: root + 1] if (file := folder / FILE_NAME).is_file()), None)


def _settings_of(command: click.Command | None) -> dict[str, Setting]:
    return {option.key: option for option in getattr(command, "params", ()) if isinstance(option, Setting)}


def _every_key(context: click.Context) -> set[str]:
    runic = context.find_root().command
    assert isinstance(runic, click.Group)
    return {key for name in ("run", "serve") for key in _settings_of(runic.get_command(context, name))}


def _resolve_paths(key: str, value: Any, folder: Path) -> Any:
    """Make a path relative to the file, so that it means the same in every folder below."""
    if not isinstance(value, str):
        return value
    is_path = {
        "cassette": True,
        "store": "://" not in value and value.strip().lower() not in ("", "memory", ":memory:"),
        "preset": value.lower().endswith(".toml"),
    }
    return str(folder / Path(value).expanduser()) + "/" * value.endswith("/") if is_path.get(key) else value


def _check_value(context: click.Context, setting: Setting, value: Any, folder: Path) -> Any:
    """Return a value, or one item of a list, as the flag takes it. Raises ValueError or BadParameter."""
    if not setting.multiple and isinstance(value, list | dict):
        raise ValueError("it takes one value")
    value = _resolve_paths(setting.key, value if setting.multiple else str(value), folder)
    if setting.key == "store" and (urlsplit(value).password or "password=" in value):
        raise ValueError("the file holds no secret; put the password in PGPASSWORD, or set RUNIC_STORE")
    setting.type.convert(value, setting, context)
    return value


def _cassette_if_no_store(context: click.Context, cassette: str) -> str | None:
    """Give a reading command the file's cassette only where there is no store, which also has its runs."""
    is_named = context.params.get("store") or context.lookup_default("store") or os.environ.get("RUNIC_STORE")
    has_store = is_named or Path(Location.parse(None).address).exists()
    return cassette if Path(cassette).exists() and not has_store else None


def _read_defaults(context: click.Context, file: Path) -> dict[str, Any]:
    try:
        text, given = read_toml(file)
    except ValueError as error:
        raise UsageError(f"{file}: {error}") from None
    settings, defaults = _settings_of(context.command), {}
    for typed, value in given.items():
        key, item = typed.strip().lower().replace("_", "-"), None
        try:
            if key in _SECRET_KEYS:
                raise ValueError(f"the file holds no secret; set RUNIC_{key.upper().replace('-', '_')}")
            if setting := settings.get(key):
                if setting.name in defaults:
                    raise ValueError("it is given twice, in two spellings")
                checked = []
                for item in value if setting.multiple and isinstance(value, list) else [value]:
                    checked.append(_check_value(context, setting, item, file.parent))
                defaults[setting.name] = checked if setting.multiple else checked[0]
            elif key == "cassette" and isinstance(value, str):
                defaults[key] = partial(
                    _cassette_if_no_store, context, _resolve_paths(key, value, file.parent)
                )
            elif key not in (known := _every_key(context)):
                offered = ", ".join(sorted(known - {*_SECRET_KEYS}))
                raise ValueError(f"there is no such key; there are {offered}")
        except (ValueError, click.BadParameter) as error:
            raise UsageError(f"{file}, line {find_line(text, typed, item)}: {typed}: {error}") from None
    return defaults


def _config_option(*, search: bool) -> Decorator:
    def load(context: click.Context, _: click.Parameter, named: Path | None) -> None:
        if file := named or (find_file() if search else None):
            context.meta[FILE_NAME] = file = file.absolute()
            context.default_map = _read_defaults(context, file)

    return click.option(
        "--config",
        type=PATH,
        metavar="FILE",
        envvar="RUNIC_CONFIG",
        is_eager=True,
        expose_value=False,
        callback=load,
        help="Read settings from this file" + (f", in place of the nearest {FILE_NAME}." if search else "."),
    )


nearest_file = _config_option(search=True)
named_file = _config_option(search=False)


def file_in_force() -> Path:
    """Return the file that the running command read, or else where a new one belongs."""
    file: Path = click.get_current_context().meta.get(FILE_NAME, Path.cwd() / FILE_NAME)
    return file
