"""The entry point: finds the command, and turns errors into one line and an exit status."""

import gc
import importlib
import os
import pkgutil
import sys

import click

from proxy.cli import commands
from proxy.errors import UsageError
from proxy.util.units import printable
from storage.interfaces import StoreError


class LazyCommands(click.Group):
    """Imports only the command that was asked for, which keeps the start quick."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._modules())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if (name := self._modules().get(cmd_name)) is None:
            return None
        gc.disable()  # Imports make many objects and no garbage; collecting takes a seventh of the start.
        command: click.Command = getattr(importlib.import_module(f"{commands.__name__}.{name}"), name)
        gc.freeze()
        gc.enable()
        return command

    @staticmethod
    def _modules() -> dict[str, str]:
        """A command named like a Python keyword or builtin has a module that ends in an underscore."""
        return {module.name.rstrip("_"): module.name for module in pkgutil.iter_modules(commands.__path__)}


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
    except (UsageError, StoreError) as error:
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
