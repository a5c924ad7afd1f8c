"""Lists which of a database's tables are Runic's, and closes them to other roles."""

import re

from storage.postgres import schema
from storage.postgres.connection import Connection

_CREATED = re.compile(r"CREATE (?:UNLOGGED )?(?:TABLE|VIEW|SEQUENCE) (\w+)")
# A sequence that numbers a table's rows goes with its table.
_RELATIONS = """
    SELECT relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = current_schema() AND relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND NOT EXISTS (
        SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'i')"""
_REVOKES = """
    SELECT DISTINCT format('REVOKE ALL ON %s FROM %s CASCADE', c.oid::regclass,
                           CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
    FROM pg_class c, aclexplode(relacl)
    WHERE grantee <> relowner AND pg_has_role(relowner, 'USAGE') AND (
        c.oid = ANY($1::text[]::regclass[]) OR c.oid IN (
            SELECT objid FROM pg_depend
            WHERE classid = 'pg_class'::regclass AND deptype = 'i'
            AND refobjid = ANY($1::text[]::regclass[])))
"""


async def quoted_schema(connection: Connection) -> str:
    return quote_name(await connection.fetchval("SELECT current_schema()"))


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


async def own_tables(connection: Connection) -> set[str]:
    """Name the tables of the store's format, which need not be the newest."""
    steps = schema.MIGRATIONS[: await schema.format_of(connection)]
    return {name for step in steps for name in _CREATED.findall(step)}


async def other_tables(connection: Connection) -> set[str]:
    """Name the tables, views and sequences in Runic's schema that are not Runic's."""
    return {name for (name,) in await connection.fetch(_RELATIONS)} - await own_tables(connection)


async def own_bytes(connection: Connection) -> int:
    query = "SELECT SUM(pg_total_relation_size(name::regclass)) FROM unnest($1::text[]) name"
    return int(await connection.fetchval(query, list(await own_tables(connection))))


async def _list_revokes(connection: Connection) -> list[str]:
    return [sql for (sql,) in await connection.fetch(_REVOKES, list(await own_tables(connection)))]


async def _revoke_from_others(connection: Connection) -> None:
    for revoke in await _list_revokes(connection):
        await connection.execute(revoke)


async def prepare(connection: Connection) -> None:
    """Create or upgrade Runic's tables, and close them to all but their owner before anyone sees them.

    Hosts such as Supabase grant every new table to their web API's roles, and do so again at a restore.
    """
    await schema.migrate(connection, before_commit=_revoke_from_others)
    if await _list_revokes(connection):
        # Replicas that start together take turns, since two revokes on one table collide.
        await connection.execute(
            f"{connection.begin()} SELECT pg_advisory_xact_lock({schema.MIGRATION_LOCK})"
        )
        await _revoke_from_others(connection)
        await connection.execute("COMMIT")
