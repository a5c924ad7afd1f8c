"""Archives Runic's part of a database with pg_dump."""

import asyncio
import os
import shutil
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from storage.interfaces import StoreError
from storage.postgres.connection import Connection, quote_name
from storage.postgres.pool import CONNECT_S, Pool
from storage.postgres.schema import own_tables
from storage.postgres.url import Url, with_query

LISTING_S = 30.0

_LIBPQ = ("ssl", "host", "port", "user", "dbname", "passfile", "options", "service", "target_", "krb", "gss")
"""How the names begin that pg_dump shares with asyncpg. It would refuse a server's setting."""
# A sequence that numbers a table's rows goes with its table.
_RELATIONS = """
    SELECT relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = current_schema() AND relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND NOT EXISTS (
        SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'i')"""


async def _exclusion_flags(connection: Connection) -> list[str]:
    """Return the flags that leave out all but Runic's part.

    `--table` would lose our functions, and `--schema=public` cannot be restored to a new database.
    """
    if not (ours := await own_tables(connection)):
        raise StoreError("it holds no Runic store yet; `runic serve` makes one, and --store names another")
    others = {name for (name,) in await connection.fetch(_RELATIONS)} - ours
    schemas = await connection.fetch("SELECT nspname FROM pg_namespace WHERE nspname <> current_schema()")
    return [
        # To name an extension leaves out the others, and all else that is in no schema.
        "--extension=plpgsql",
        *(f"--exclude-schema={quote_name(name)}" for (name,) in schemas),
        *(f"--exclude-table={connection.quoted_schema}.{quote_name(name)}" for name in others),
    ]


async def _is_transaction_pooled(pool: Pool) -> bool:
    """Detect a pooler that lends by the transaction: two clients then meet on one server process."""

    async def first(one: Connection) -> bool:
        async def second(other: Connection) -> bool:
            pids = [await end.fetchval("SELECT pg_backend_pid()") for end in (one, other) * 4]
            return pids[0] == pids[1] or pids != pids[:2] * 4

        return one.pooled and await pool.run(second, LISTING_S)

    return await pool.run(first, LISTING_S)


def _libpq_arguments(url: Url) -> tuple[str, dict[str, str]]:
    """Return a URL, and variables for its secrets, since other users can read a command line."""
    base = url.base.replace(f":{urlsplit(url.base).password}@", "@", 1)
    variables = {"PGCONNECT_TIMEOUT": str(url.connect_s or int(CONNECT_S))}
    if url.password:
        variables["PGPASSWORD"] = url.password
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
        if await _is_transaction_pooled(pool):
            raise StoreError(
                "it is behind a transaction pooler, where pg_dump would leave its settings to other "
                "clients; give --store the server's own address"
            )
        exclusions = await pool.run(_exclusion_flags, LISTING_S)
    name, variables = _libpq_arguments(url)
    flags = ["--format=custom", "--no-password", *exclusions, f"--file={file}", f"--dbname={name}"]
    child = await asyncio.create_subprocess_exec(
        "pg_dump", *flags, env=os.environ | variables, stderr=asyncio.subprocess.PIPE
    )
    try:
        _, complaint = await child.communicate()
    finally:
        if child.returncode is None:
            child.kill()
            await child.wait()
    if child.returncode:
        raise StoreError(complaint.decode(errors="replace"))
