"""The `runic presets` command."""

import click

from proxy import presets as shipped
from proxy.cli.options import parsed


@click.command()
@click.argument("name", required=False)
def presets(name: str | None) -> None:
    """Print shipped presets as a file that --preset takes: all, or those named, with commas between."""
    print(parsed("NAME", shipped.as_file, name or ",".join(shipped.names())), end="")
