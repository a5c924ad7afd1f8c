"""The entry point: finds the command, and turns errors into one line and an exit status."""

import gc
import importlib
import os
import sys

import click

from proxy.errors import UsageError
from proxy.util.units import printable
from storage.interfaces import StoreError

COMMANDS = {
    "bill": ("summary", "ledger", "report"),
    "entries": ("entries", "prune", "scopes"),
    "explain": ("explain",),
    "learn": ("learn", "presets"),
    "reconcile": ("reconcile",),
    "run": ("run",),
    "runs": ("runs",),
    "serve": ("serve", "open"),
    "token": ("token",),
    "transfer": ("export", "import"),
    "upkeep": ("backup", "compact", "migrate", "verify"),
}
"""By their module in `proxy.cli.commands`."""


class LazyCommands(click.Group):
    """Imports only the command that was asked for, which keeps the start quick."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(name for names in COMMANDS.values() for name in names)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if not (home := next((module for module, names in COMMANDS.items() if cmd_name in names), None)):
            return None
        gc.disable()  # Imports make many objects and no garbage; collecting takes a seventh of the start.
        defined = vars(importlib.import_module(f"proxy.cli.commands.{home}")).values()
        gc.freeze()
        gc.enable()
        return next(each for each in defined if isinstance(each, click.Command) and each.name == cmd_name)


@click.group(
    cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120}
)
@click.version_option(package_name="runic-proxy", message="%(version)s")
def runic() -> None:
    """A caching proxy for model APIs: pay for each decision once.

    Start with `runic run -- COMMAND`, or `runic serve`.
    """


def _fail(message: object, status: int) -> int:
    print(f"runic: {printable(' '.join(str(message).split()))}", file=sys.stderr)
    return status


def _run(arguments: list[str]) -> int:
    try:
        status = runic(arguments, prog_name="runic", standalone_mode=False)
        sys.stdout.flush()
        return status if isinstance(status, int) else 0
    except click.ClickException as error:
        return _fail(error.format_message(), error.exit_code)
    except UsageError as error:
        return _fail(error, error.exit_status)
    except StoreError as error:
        return _fail(error, 1)
    except (KeyboardInterrupt, click.Abort):
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the exit would complain too.
        return 141
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error, 1)


def main() -> None:
    sys.exit(_run(sys.argv[1:] or ["--help"]))
