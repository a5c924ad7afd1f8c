"""Which of a database's tables are Runic's. Other programs may keep theirs beside them."""

import re

from storage.postgres import schema
from storage.postgres.connection import Connection

_CREATED = re.compile(r"CREATE (?:UNLOGGED )?(?:TABLE|VIEW|SEQUENCE) (\w+)")
# A sequence that numbers a table's rows goes with its table.
_RELATIONS = """
    SELECT relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = current_schema() AND relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND NOT EXISTS (
        SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'i')"""


async def own_tables(connection: Connection) -> set[str]:
    """Those that the store's format has, which need not be the newest."""
    steps = schema.MIGRATIONS[: await schema.format_of(connection)]
    return {name for step in steps for name in _CREATED.findall(step)}


async def other_tables(connection: Connection) -> set[str]:
    """The tables, views and sequences in Runic's schema that are not Runic's."""
    return {name for (name,) in await connection.fetch(_RELATIONS)} - await own_tables(connection)


async def own_bytes(connection: Connection) -> int:
    query = "SELECT SUM(pg_total_relation_size(name::regclass)) FROM unnest($1::text[]) name"
    return int(await connection.fetchval(query, list(await own_tables(connection))))
