"""Creates and upgrades the tables: PostgreSQL's own part of each format, after `storage.sql.schema`'s."""

import asyncio
import re
from itertools import zip_longest

import asyncpg

from storage.interfaces import StoreError
from storage.postgres.connection import Connection
from storage.sql.event_rows import EVENT_COLUMNS
from storage.sql.schema import STEPS, check_format

MIGRATION_LOCK = int.from_bytes(b"RUNI")
WRITE_LOCK = "LOCK TABLE runic_format IN EXCLUSIVE MODE"
"""Held until the commit, which makes every sequence rise in commit order. It holds up no read or dump."""
LOCK_WAITS_MS = (*[200] * 7, 1500) * 5
"""Of an upgrade's tries. Running servers queue behind it meanwhile. The long one stops an autovacuum."""
RETRY_S = 0.8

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

# Nothing here reads a row, as a CHECK or an index on an old table would: it takes no longer on a large store.
_FORMAT_2 = """
    ALTER TABLE entries
        ADD names text, ADD share_tokens bigint, ADD share_cost bigint, ADD batch_inputs integer,
        ADD text bytea, ADD packed bytea;
    ALTER TABLE entries
        ALTER packed SET STORAGE EXTERNAL, ALTER packed SET STATISTICS 0, ALTER names SET STATISTICS 0;
    ALTER TABLE rollups
        ADD inputs_reused bigint NOT NULL DEFAULT 0, ADD apportioned_tokens bigint NOT NULL DEFAULT 0,
        ADD apportioned_dollars bigint NOT NULL DEFAULT 0, ADD apportioned_nanos bigint NOT NULL DEFAULT 0;
    ALTER TABLE events
        ADD reason text, ADD judged text, ADD inputs_reused bigint, ADD apportioned_tokens bigint,
        ADD apportioned_cost bigint, ADD renamed smallint, ADD job bytea, ADD first_outcome text;
    ALTER TABLE folded ADD vouched bigint NOT NULL DEFAULT 0, ADD spending bigint NOT NULL DEFAULT 0;
    ALTER TABLE tokens ADD budget_calendar smallint NOT NULL DEFAULT 0;

    CREATE TABLE settlements (miss bytea PRIMARY KEY, seq bigint NOT NULL);
    CREATE TABLE judgements (outcome text, seq bigint, PRIMARY KEY (outcome, seq));
    CREATE TABLE jobs (path bytea, seq bigint, PRIMARY KEY (path, seq));
    CREATE TABLE spending (
        grain bigint, bucket bigint, dollars bigint NOT NULL, nanos bigint NOT NULL,
        unknown_cost bigint NOT NULL, scope text, caller text,
        PRIMARY KEY (scope, caller, grain, bucket)) WITH (fillfactor = 80);

    CREATE TABLE orders (latest bigint NOT NULL);
    INSERT INTO orders VALUES (0);

    CREATE TABLE inputs (entry bigint, miss bytea, PRIMARY KEY (miss, entry));
    CREATE FUNCTION list_input() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF TG_OP = 'INSERT' THEN INSERT INTO inputs (miss, entry) VALUES (NEW.miss, NEW.id);
        ELSE DELETE FROM inputs WHERE miss = OLD.miss AND entry = OLD.id;
        END IF;
        RETURN NULL;
    END $$;
    CREATE TRIGGER inputs_added AFTER INSERT ON entries
        FOR EACH ROW WHEN (NEW.batch_inputs > 0 AND NEW.miss IS NOT NULL) EXECUTE FUNCTION list_input();
    CREATE TRIGGER inputs_erased AFTER DELETE ON entries
        FOR EACH ROW WHEN (OLD.batch_inputs > 0) EXECUTE FUNCTION list_input();

    CREATE TABLE texts (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, uses integer NOT NULL DEFAULT 0,
        level smallint NOT NULL, digest bytea NOT NULL UNIQUE,
        part_ids bigint[] CHECK (array_position(part_ids, NULL) IS NULL)) WITH (fillfactor = 70);
    CREATE TABLE pieces (id bigint PRIMARY KEY, packed bytea NOT NULL);
    ALTER TABLE pieces ALTER packed SET STORAGE MAIN, ALTER packed SET STATISTICS 0;
    CREATE VIEW parts AS
        SELECT id AS whole, place, part FROM texts, unnest(part_ids) WITH ORDINALITY AS listed (part, place);
    -- Under SQLite's name, so that one statement makes the list in both.
    CREATE AGGREGATE json_group_array(anycompatible) (SFUNC = array_append, STYPE = anycompatiblearray);

    CREATE FUNCTION count_use() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF TG_OP = 'DELETE' THEN
            UPDATE texts SET uses = uses - 1 WHERE digest = OLD.text;
            DELETE FROM texts WHERE digest = OLD.text AND uses = 0;
        ELSE UPDATE texts SET uses = uses + 1 WHERE digest = NEW.text;
        END IF;
        RETURN NULL;
    END $$;
    CREATE TRIGGER texts_used AFTER INSERT OR UPDATE OF text ON entries
        FOR EACH ROW WHEN (NEW.text IS NOT NULL) EXECUTE FUNCTION count_use();
    CREATE TRIGGER texts_left AFTER DELETE ON entries
        FOR EACH ROW WHEN (OLD.text IS NOT NULL) EXECUTE FUNCTION count_use();

    CREATE FUNCTION count_parts() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF TG_OP = 'INSERT' THEN UPDATE texts SET uses = uses + 1 WHERE id = ANY(NEW.part_ids);
        ELSIF OLD.level = 0 THEN DELETE FROM pieces WHERE id = OLD.id;
        ELSE
            UPDATE texts SET uses = uses - 1 WHERE id = ANY(OLD.part_ids);
            DELETE FROM texts WHERE id = ANY(OLD.part_ids) AND uses = 0;
        END IF;
        RETURN NULL;
    END $$;
    CREATE TRIGGER parts_used AFTER INSERT ON texts
        FOR EACH ROW WHEN (NEW.level > 0) EXECUTE FUNCTION count_parts();
    CREATE TRIGGER parts_left AFTER DELETE ON texts FOR EACH ROW EXECUTE FUNCTION count_parts();
"""

_FORMAT_3 = """
    -- These let a server of format 1 share a store of format 2.
    DROP FUNCTION IF EXISTS check_fold CASCADE;
    ALTER TABLE folded DROP vouched;

    -- Under SQLite's name, so that one statement reads a byte in both.
    CREATE FUNCTION unicode(bytea) RETURNS integer LANGUAGE sql IMMUTABLE AS 'SELECT get_byte($1, 0)';

    -- The planner's statistics would keep samples of these past a delete.
    ALTER TABLE aliases ALTER hidden SET STATISTICS 0;
    ALTER TABLE runs ALTER command SET STATISTICS 0;
    ALTER TABLE steps ALTER differences SET STATISTICS 0;
    ALTER TABLE search_index ALTER bits SET STATISTICS 0, ALTER bits SET STORAGE EXTERNAL;

    -- The first answer of a form stays, and none enters that was asked for before one which replaces.
    CREATE FUNCTION skip_rival() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM FROM entries WHERE key = NEW.key
        AND (form IN (NEW.form, 'packed:' || NEW.form) OR (replaces = 1 AND write_order > NEW.write_order));
        RETURN CASE WHEN NOT FOUND THEN NEW END;
    END $$;
    CREATE TRIGGER entries_first_stays BEFORE INSERT ON entries
        FOR EACH ROW WHEN (length(NEW.key) = 32) EXECUTE FUNCTION skip_rival();

    CREATE FUNCTION erase_traces() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        DELETE FROM aliases WHERE entry = OLD.id;
        UPDATE steps SET differences = NULL
        WHERE id = ANY(ARRAY(SELECT step FROM step_entries WHERE entry = OLD.id)) AND differences IS NOT NULL;
        DELETE FROM step_entries WHERE entry = OLD.id;
        DELETE FROM search_index WHERE entry = OLD.id;
        UPDATE search_index SET base = NULL, bits = NULL WHERE base = OLD.id;
        RETURN NULL;
    END $$;
    CREATE TRIGGER entries_erased AFTER DELETE ON entries FOR EACH ROW EXECUTE FUNCTION erase_traces();
"""

MIGRATIONS = [
    ";".join([*shared, *own])
    for shared, own in zip_longest(STEPS, [[_FORMAT_1], [_FORMAT_2], [_FORMAT_3]], fillvalue=())
]

_CREATED = re.compile(r"CREATE (?:UNLOGGED )?(?:TABLE|VIEW|SEQUENCE) (\w+)")
_APPEND_FUNCTIONS = """
    SELECT p.oid::regprocedure::text FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
    WHERE proname = 'append_events' AND nspname = current_schema()"""
_EVENT_TYPES = "SELECT attname, atttypid::regtype::text FROM pg_attribute WHERE attrelid = 'events'::regclass"

# Extensions, which hosted servers install unasked, put their own tables and views in the schema.
_TABLES = """
    SELECT relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = current_schema() AND relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT EXISTS (
        SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
    ORDER BY 1"""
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
_BEFORE_UPDATE_DELETE_TRUNCATE = 2 | 16 | 8 | 32
_GUARDS = f"""
    SELECT tgname FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid
    WHERE tgrelid = to_regclass($1) AND tgtype = {_BEFORE_UPDATE_DELETE_TRUNCATE} AND tgenabled = 'A'
    AND tgqual IS NULL AND tgattr::text = '' AND prosrc = $2"""


async def format_of(connection: Connection) -> int:
    """Read the store's format. It writes nothing, so that a database which is refused stays as it was."""
    tables = [name for (name,) in await connection.fetch(_TABLES)]
    if not tables:
        return 0
    if "runic_format" not in tables:
        raise StoreError(f"it is not a Runic store, and has a table {tables[0]!r}; name an empty database")
    version = await connection.fetchval("SELECT MAX(version) FROM runic_format")
    if version is None:
        raise StoreError("its table runic_format is empty; if it is being restored, wait for that to end")
    return check_format(version, len(MIGRATIONS))


async def own_tables(connection: Connection) -> set[str]:
    """Name the tables of the store's format, which need not be the newest."""
    return {name for step in MIGRATIONS[: await format_of(connection)] for name in _CREATED.findall(step)}


async def _list_revokes(connection: Connection) -> list[str]:
    return [sql for (sql,) in await connection.fetch(_REVOKES, list(await own_tables(connection)))]


async def migrate(connection: Connection) -> None:
    """Create or upgrade the tables, and close them to all but their owner before anyone sees them.

    Hosts such as Supabase grant every new table to their web API's roles, and do so again at a restore.
    """
    if await format_of(connection) == len(MIGRATIONS) and not await _list_revokes(connection):
        return None
    for wait_ms in LOCK_WAITS_MS:
        try:
            return await _upgrade(connection, wait_ms)
        except (asyncpg.LockNotAvailableError, asyncpg.DeadlockDetectedError):
            await connection.execute("ROLLBACK")
            await asyncio.sleep(RETRY_S)
    raise StoreError(
        "its upgrade must wait for a long transaction, such as a backup; try again when that ends"
    )


async def _upgrade(connection: Connection, wait_ms: int) -> None:
    """Do what is left to do, in one transaction. Replicas that start together take turns."""
    await connection.execute(
        f"{connection.begin()} SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = 0; "
        f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK}); SET LOCAL lock_timeout = {wait_ms}"
    )
    if (version := await format_of(connection)) < len(MIGRATIONS):
        if (encoding := await connection.fetchval("SHOW server_encoding")) not in ("UTF8", "SQL_ASCII"):
            raise StoreError(f"its encoding is {encoding}; create the database with ENCODING 'UTF8'")
        if version:
            await connection.execute(WRITE_LOCK)
        for step in MIGRATIONS[version:]:
            await connection.execute(step)
        await _define_append_events(connection)
        await connection.execute(f"UPDATE runic_format SET version = {len(MIGRATIONS)}")
    for revoke in await _list_revokes(connection):
        await connection.execute(revoke)
    await connection.execute("COMMIT")


async def _define_append_events(connection: Connection) -> None:
    """Define the function that adds events from an array for each column, in place of older formats' own.

    It is a function, because a bare statement would read the log's end before it had the lock.
    """
    for (older,) in await connection.fetch(_APPEND_FUNCTIONS):
        await connection.execute(f"DROP FUNCTION {older}")
    types, columns = dict(map(tuple, await connection.fetch(_EVENT_TYPES))), ", ".join(EVENT_COLUMNS)
    parameters = ", ".join(f"{name}_list {types[name]}[] = NULL" for name in EVENT_COLUMNS)
    await connection.execute(f"""
        CREATE FUNCTION append_events({parameters}) RETURNS void LANGUAGE plpgsql AS $$
        BEGIN
            {WRITE_LOCK};
            INSERT INTO events (seq, {columns})
            SELECT (SELECT COALESCE(MAX(seq), 0) FROM events) + row_number() OVER (ORDER BY place), {columns}
            FROM unnest({", ".join(f"{name}_list" for name in EVENT_COLUMNS)})
                WITH ORDINALITY AS fresh ({columns}, place)
            WHERE (SELECT 1 FROM events held WHERE held.id = fresh.id) IS NULL;
        END $$""")


async def missing_guards(connection: Connection) -> list[str]:
    """Name the triggers of a new store that this one lacks, has switched off, or has in another wording."""
    return [
        f"{table}_append_only" for table in _GUARDED if not await connection.fetch(_GUARDS, table, _REFUSE)
    ]
