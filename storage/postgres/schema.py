"""The tables' format. A released step never changes: a new format is a new step at the end of MIGRATIONS."""

from storage.interfaces import StoreError
from storage.postgres.pool import Connection

MIGRATION_LOCK = int.from_bytes(b"RUNI")
WRITE_LOCK = "LOCK TABLE runic_format IN EXCLUSIVE MODE"
"""Held until the commit, which makes every sequence rise in commit order. It holds up no read or dump."""

_REFUSE = "BEGIN RAISE EXCEPTION 'the ledger is append-only'; END"
_GUARDED = ("events", "labels")

_FORMAT_1 = f"""
    CREATE TABLE runic_format (version integer NOT NULL);
    INSERT INTO runic_format VALUES (0);

    CREATE TABLE labels (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        family bigint,
        digest bytea NOT NULL UNIQUE,
        scope text NOT NULL, intent text NOT NULL, model text,
        session text NOT NULL, route text NOT NULL, caller text);

    -- Widest first, so that no bytes go on alignment.
    CREATE TABLE events (
        seq bigint PRIMARY KEY,
        ts bigint NOT NULL,
        label bigint NOT NULL,
        cost bigint NOT NULL,
        tokens integer NOT NULL,
        upstream_ms integer NOT NULL,
        unknown smallint NOT NULL,
        id bytea NOT NULL UNIQUE,
        miss bytea,
        outcome text,
        signature bytea,
        generation_id text,
        CONSTRAINT numbers_in_range CHECK (
            ts >= 0 AND upstream_ms >= 0
            AND tokens BETWEEN 0 AND 1000000000 AND cost BETWEEN 0 AND 10000000000000));
    CREATE INDEX events_by_time ON events (ts);
    CREATE INDEX events_by_signature ON events (signature) WHERE signature IS NOT NULL;

    CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $${_REFUSE}$$;
    CREATE TRIGGER events_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON events
        EXECUTE FUNCTION refuse_change();
    CREATE TRIGGER labels_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON labels
        EXECUTE FUNCTION refuse_change();
    ALTER TABLE events ENABLE ALWAYS TRIGGER events_append_only;
    ALTER TABLE labels ENABLE ALWAYS TRIGGER labels_append_only;

    -- A function, because a bare statement would read the log's end before it had the lock.
    CREATE FUNCTION append_events(
        bytea[], bigint[], bigint[], integer[], bigint[], integer[], smallint[], bytea[],
        text[] = NULL, bytea[] = NULL, text[] = NULL) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        {WRITE_LOCK};
        INSERT INTO events (
            seq, id, ts, label, tokens, cost, upstream_ms, unknown, miss, outcome, signature, generation_id)
        SELECT (SELECT COALESCE(MAX(seq), 0) FROM events) + row_number() OVER (ORDER BY place),
            id, ts, label, tokens, cost, upstream_ms, unknown, miss, outcome, signature, generation_id
        FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) WITH ORDINALITY AS fresh (
            id, ts, label, tokens, cost, upstream_ms, unknown, miss, outcome, signature, generation_id, place)
        WHERE (SELECT 1 FROM events held WHERE held.id = fresh.id) IS NULL;
    END $$;

    CREATE TABLE rollups (
        grain bigint NOT NULL, bucket bigint NOT NULL, label bigint NOT NULL,
        events bigint NOT NULL, tokens bigint NOT NULL, dollars bigint NOT NULL, nanos bigint NOT NULL,
        unknown_usage bigint NOT NULL, unknown_cost bigint NOT NULL, upstream_ms bigint NOT NULL,
        outcome text NOT NULL,
        PRIMARY KEY (grain, bucket, label, outcome)) WITH (fillfactor = 80);
    CREATE TABLE repeats (hits bigint NOT NULL, miss bytea PRIMARY KEY) WITH (fillfactor = 80);
    CREATE TABLE folded (seq bigint PRIMARY KEY);
    INSERT INTO folded VALUES (0);

    CREATE TABLE entries (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        sample bigint NOT NULL, created_ms bigint NOT NULL, asked_us bigint NOT NULL,
        checksum bigint NOT NULL, replaces smallint NOT NULL,
        key bytea NOT NULL, form text NOT NULL,
        scope text NOT NULL, intent text NOT NULL, model text,
        session text NOT NULL, route text NOT NULL, caller text,
        signature bytea NOT NULL, context text NOT NULL, miss bytea,
        content_type text NOT NULL, generation_id text,
        params bytea, body bytea NOT NULL,
        UNIQUE (key, form));
    CREATE INDEX entries_by_signature ON entries (signature);
    CREATE INDEX entries_by_intent ON entries (scope, intent, id);
    -- Params come compressed. The planner's statistics would keep samples of both past a delete.
    ALTER TABLE entries
        ALTER params SET STORAGE EXTERNAL, ALTER params SET STATISTICS 0, ALTER body SET STATISTICS 0;
    CREATE TABLE removals (seq bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, key bytea NOT NULL);

    CREATE TABLE tokens (
        digest bytea PRIMARY KEY, name text NOT NULL, team text NOT NULL, created_ms bigint NOT NULL,
        budget_nano_usd bigint, budget_window_s bigint, revoked_ms bigint);
    CREATE UNIQUE INDEX tokens_in_force ON tokens (name) WHERE revoked_ms IS NULL;

    -- A claim lasts seconds, so it need not wait for the disk.
    CREATE UNLOGGED TABLE claims (expires_ms bigint NOT NULL, slot bytea PRIMARY KEY, owner bytea NOT NULL);
"""

MIGRATIONS: list[str] = [_FORMAT_1]

# Extensions, which hosted servers install unasked, put their own tables and views in the schema.
_TABLES = """
    SELECT relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = current_schema() AND relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT EXISTS (
        SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
    ORDER BY 1"""
_BEFORE_UPDATE_DELETE_TRUNCATE = 2 | 16 | 8 | 32
_GUARDS = f"""
    SELECT tgname FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid
    WHERE tgrelid = to_regclass($1) AND tgtype = {_BEFORE_UPDATE_DELETE_TRUNCATE} AND tgenabled = 'A'
    AND tgqual IS NULL AND tgattr::text = '' AND prosrc = $2"""


async def _format_of(connection: Connection) -> int:
    """Reads only, so that a database we refuse is left as it was."""
    tables = [name for (name,) in await connection.fetch(_TABLES)]
    if not tables:
        return 0
    if "runic_format" not in tables:
        raise StoreError(f"it is not a Runic store, and has a table {tables[0]!r}; name an empty database")
    version = await connection.fetchval("SELECT MAX(version) FROM runic_format")
    if version is None:
        raise StoreError("its table runic_format is empty; if it is being restored, wait for that to end")
    if version > len(MIGRATIONS):
        raise StoreError(
            f"it has format {version}, and this Runic reads up to {len(MIGRATIONS)}; upgrade Runic"
        )
    return int(version)


async def migrate(connection: Connection) -> None:
    """Bring the database to the current format in one transaction. Replicas may race to do it."""
    if await _format_of(connection) == len(MIGRATIONS):
        return
    if (encoding := await connection.fetchval("SHOW server_encoding")) not in ("UTF8", "SQL_ASCII"):
        raise StoreError(f"its encoding is {encoding}; create the database with ENCODING 'UTF8'")
    await connection.execute(
        "BEGIN; SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = 0; "
        f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})"
    )
    if version := await _format_of(connection):
        await connection.execute(WRITE_LOCK)
    for step in MIGRATIONS[version:]:
        await connection.execute(step)
    await connection.execute(f"UPDATE runic_format SET version = {len(MIGRATIONS)}; COMMIT")


async def missing_guards(connection: Connection) -> list[str]:
    """The triggers of a new store that this one lacks, has switched off, or has in another wording."""
    return [
        f"{table}_append_only" for table in _GUARDED if not await connection.fetch(_GUARDS, table, _REFUSE)
    ]
