"""The entry point. Only the command that was asked for is imported, which keeps the start quick."""

import gc
import importlib
import os
import pkgutil
import sys
from typing import Annotated

import typer

from proxy.cli import commands
from proxy.errors import UsageError
from proxy.util.units import printable
from storage.interfaces import StoreError


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("runic-proxy"))
        raise typer.Exit


def _runic(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """A caching proxy for OpenRouter: pay for each decision once. Start with `runic serve`."""


def build(first_argument: str | None = None) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    app.callback()(_runic)
    # A command that is a Python keyword has a module with an underscore after its name.
    modules = {module.name.rstrip("_"): module.name for module in pkgutil.iter_modules(commands.__path__)}
    gc.disable()  # Imports make many objects and no garbage. Looking for some takes a seventh of the start.
    for name in [first_argument] if first_argument and first_argument in modules else modules:
        app.add_typer(importlib.import_module(f"{commands.__name__}.{modules[name]}").app)
    gc.enable()
    return app


def _fail(message: object, status: int) -> int:
    print(f"runic: {printable(' '.join(str(message).split()))}", file=sys.stderr)
    return status


def _status(arguments: list[str]) -> int:
    try:
        status = build(arguments[0])(arguments, prog_name="runic", standalone_mode=False)
        sys.stdout.flush()
        return status if isinstance(status, int) else 0
    except typer.TyperException as error:
        return _fail(error.format_message(), error.exit_code)
    except (UsageError, StoreError) as error:
        return _fail(error, 1)
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the exit would complain too.
        return 141
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error, 1)


def main() -> None:
    sys.exit(_status(sys.argv[1:] or ["--help"]))
