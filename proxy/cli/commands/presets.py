"""runic presets"""

from typing import Annotated

import typer

from proxy import presets as shipped
from proxy.cli.options import parsed

app = typer.Typer()


@app.command()
def presets(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="One preset, or several with commas between.")
    ] = None,
) -> None:
    """Print the shipped presets as a file that --preset takes."""
    print(parsed("NAME", shipped.as_file, name or ",".join(shipped.names())), end="")
