"""runic backup"""

from pathlib import Path
from typing import Annotated

import typer

from proxy.cli import options
from proxy.errors import UsageError
from proxy.server import loop
from proxy.util.files import replacing
from proxy.util.units import printable
from storage.backup import back_up

app = typer.Typer()


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="A new file. For PostgreSQL, an archive for pg_restore.")],
    store: options.StoreOption = None,
) -> None:
    """Copy the store safely, also while a server is using it. The store is never upgraded."""
    location = options.location_of(store)
    if file.exists():
        raise UsageError(f"{file} exists already; name a new file")
    with replacing(file) as partial:
        loop.run(back_up(location, partial))
    print(printable(f"Copied {location} to {file} ({file.stat().st_size:,} bytes)."))
