"""An archive of Runic's part of a database, made by pg_dump."""

import os
import shutil
import subprocess
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote, urlsplit

from storage.interfaces import StoreError
from storage.postgres import catalog
from storage.postgres.connection import Connection
from storage.postgres.pool import CONNECT_S, Pool
from storage.postgres.url import Url, with_query

LISTING_S = 30.0

_LIBPQ = ("ssl", "host", "port", "user", "dbname", "passfile", "options", "service", "target_", "krb", "gss")
"""How the names begin that pg_dump shares with asyncpg. It would refuse a server's setting."""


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


async def _is_lent(pool: Pool) -> bool:
    """Whether a pooler lends the server's connections by the transaction. Two clients then meet on one."""

    async def first(one: Connection) -> bool:
        async def second(other: Connection) -> bool:
            pids = [await end.fetchval("SELECT pg_backend_pid()") for end in (one, other) * 4]
            return pids[0] == pids[1] or pids != pids[:2] * 4

        return one.pooled and await pool.run(second, LISTING_S)

    return await pool.run(first, LISTING_S)


def _for_libpq(url: Url) -> tuple[str, dict[str, str]]:
    """A URL and variables. Other users can read a command line, but not an environment."""
    base, variables = url.base, {"PGCONNECT_TIMEOUT": str(url.connect_s or int(CONNECT_S))}
    if "password" in url.params:
        variables["PGPASSWORD"] = url.params["password"]
    if (password := urlsplit(base).password) is not None:
        variables["PGPASSWORD"] = unquote(password)
        base = base.replace(f":{password}@", "@", 1)
    if url.binds_channel:
        variables["PGCHANNELBINDING"] = "require"
    params = {name: value for name, value in url.params.items() if name.startswith(_LIBPQ)}
    if "database" in url.params:
        params["dbname"] = url.params["database"]
    return with_query(base, params), variables


async def dump(address: str, file: Path) -> None:
    if not shutil.which("pg_dump"):
        raise StoreError("a PostgreSQL store is copied with pg_dump; install PostgreSQL's client programs")
    url = Url.parse(address)
    with closing(Pool(url, 2, {"application_name": "runic backup"})) as pool:
        if await _is_lent(pool):
            raise StoreError(
                "it is behind a transaction pooler, where pg_dump would leave its settings to other "
                "clients; give --store the server's own address"
            )
        selection = await pool.run(_selection, LISTING_S)
    name, variables = _for_libpq(url)
    command = [
        "pg_dump",
        "--format=custom",
        "--no-password",
        *selection,
        f"--file={file}",
        f"--dbname={name}",
    ]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise StoreError(done.stderr)
