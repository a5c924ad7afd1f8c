"""An archive of Runic's part of a database, made by pg_dump."""

import os
import shutil
import subprocess
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote, urlsplit

from storage.interfaces import StoreError
from storage.postgres import catalog
from storage.postgres.pool import Connection, Pool

LISTING_S = 30.0


def _literally(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


async def _selection(connection: Connection) -> list[str]:
    """Names what to leave out. `--table` would lose our functions, and `--schema=public` cannot be restored
    to a new database, which has that schema already.
    """
    if not await catalog.own_tables(connection):
        raise StoreError("it holds no Runic store yet; `runic serve` makes one, and --store names another")
    home = _literally(await connection.fetchval("SELECT current_schema()"))
    schemas = await connection.fetch("SELECT nspname FROM pg_namespace WHERE nspname <> current_schema()")
    return [
        # To name an extension leaves out the others, and all else that is in no schema.
        "--extension=plpgsql",
        *(f"--exclude-schema={_literally(name)}" for (name,) in schemas),
        *(f"--exclude-table={home}.{_literally(name)}" for name in await catalog.other_tables(connection)),
    ]


async def dump(url: str, file: Path) -> None:
    if not shutil.which("pg_dump"):
        raise StoreError("a PostgreSQL store is copied with pg_dump; install PostgreSQL's client programs")
    with closing(Pool(url, 1, {"application_name": "runic backup"})) as pool:
        selection = await pool.run(_selection, LISTING_S)
    password, environment = urlsplit(url).password, dict(os.environ)
    if password is not None:  # Other users can read a command line, but not an environment.
        environment["PGPASSWORD"] = unquote(password)
        url = url.replace(f":{password}@", "@", 1)
    command = ["pg_dump", "--format=custom", "--no-password", *selection, f"--file={file}", f"--dbname={url}"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise StoreError(done.stderr)
