"""Creates and upgrades the file: SQLite's own part of each format, after that of `storage.sql.schema`."""

import sqlite3
from contextlib import closing
from itertools import zip_longest

from storage.interfaces import StoreError
from storage.sql.schema import STEPS, add_columns, add_sums, check_format, translate_for_sqlite

APPLICATION_ID = int.from_bytes(b"RUNI")

_REFUSE = "BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END"

_FORMAT_1 = (
    """CREATE TABLE labels (
        id INTEGER PRIMARY KEY,
        digest BLOB NOT NULL UNIQUE,
        family INTEGER,
        scope TEXT NOT NULL, intent TEXT NOT NULL, model TEXT,
        session TEXT NOT NULL, route TEXT NOT NULL, caller TEXT)""",
    """CREATE TABLE events (
        seq INTEGER PRIMARY KEY,
        id BLOB NOT NULL,
        ts INTEGER NOT NULL CHECK (ts >= 0),
        label INTEGER NOT NULL,
        tokens INTEGER NOT NULL CHECK (typeof(tokens) = 'integer' AND tokens BETWEEN 0 AND 1000000000),
        cost INTEGER NOT NULL CHECK (typeof(cost) = 'integer' AND cost BETWEEN 0 AND 10000000000000),
        upstream_ms INTEGER NOT NULL CHECK (upstream_ms BETWEEN 0 AND 2147483647),
        unknown INTEGER NOT NULL,
        miss BLOB,
        outcome TEXT,
        signature BLOB,
        generation_id TEXT)""",
    "CREATE INDEX events_by_time ON events (ts)",
    "CREATE UNIQUE INDEX misses_by_id ON events (id) WHERE outcome IS NOT NULL",
    "CREATE INDEX events_by_signature ON events (signature) WHERE signature IS NOT NULL",
    f"CREATE TRIGGER events_no_update BEFORE UPDATE ON events {_REFUSE}",
    f"CREATE TRIGGER events_no_delete BEFORE DELETE ON events {_REFUSE}",
    # INSERT OR REPLACE deletes without firing the delete trigger. An unassigned `seq` reads as -1 here.
    """CREATE TRIGGER events_no_replace BEFORE INSERT ON events
        WHEN NEW.seq <> -1 OR NEW.outcome IS NOT NULL BEGIN
        SELECT RAISE(ABORT, 'the ledger is append-only') FROM events WHERE seq = NEW.seq;
        SELECT RAISE(IGNORE) FROM events WHERE id = NEW.id AND outcome IS NOT NULL;
        END""",
    f"CREATE TRIGGER labels_no_update BEFORE UPDATE ON labels {_REFUSE}",
    f"CREATE TRIGGER labels_no_delete BEFORE DELETE ON labels {_REFUSE}",
    """CREATE TRIGGER labels_no_replace BEFORE INSERT ON labels BEGIN
        SELECT RAISE(IGNORE) FROM labels WHERE id = NEW.id OR digest = NEW.digest;
        END""",
    """CREATE TABLE rollups (
        grain INTEGER NOT NULL, bucket INTEGER NOT NULL, label INTEGER NOT NULL, outcome TEXT NOT NULL,
        events INTEGER NOT NULL, tokens INTEGER NOT NULL, dollars INTEGER NOT NULL, nanos INTEGER NOT NULL,
        unknown_usage INTEGER NOT NULL, unknown_cost INTEGER NOT NULL, upstream_ms INTEGER NOT NULL,
        PRIMARY KEY (grain, bucket, label, outcome)) WITHOUT ROWID""",
    "CREATE TABLE repeats (miss BLOB PRIMARY KEY, hits INTEGER NOT NULL) WITHOUT ROWID",
    "CREATE TABLE folded (seq INTEGER NOT NULL)",
    "INSERT INTO folded VALUES (0)",
    # The two large columns come last, so that reading the others does not walk through them.
    """CREATE TABLE entries (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        key BLOB NOT NULL, form TEXT NOT NULL,
        scope TEXT NOT NULL, intent TEXT NOT NULL, model TEXT,
        session TEXT NOT NULL, route TEXT NOT NULL, caller TEXT,
        signature BLOB NOT NULL, sample INTEGER NOT NULL, context TEXT NOT NULL,
        miss BLOB, created_ms INTEGER NOT NULL, asked_us INTEGER NOT NULL, replaces INTEGER NOT NULL,
        content_type TEXT NOT NULL, generation_id TEXT, checksum INTEGER NOT NULL,
        params BLOB, body BLOB NOT NULL,
        UNIQUE (key, form))""",
    "CREATE INDEX entries_by_signature ON entries (signature)",
    "CREATE INDEX entries_by_intent ON entries (scope, intent)",
    "CREATE TABLE removals (seq INTEGER PRIMARY KEY, key BLOB NOT NULL)",
    """CREATE TABLE tokens (
        digest BLOB PRIMARY KEY, name TEXT NOT NULL, team TEXT NOT NULL, created_ms INTEGER NOT NULL,
        budget_nano_usd INTEGER, budget_window_s INTEGER, revoked_ms INTEGER)""",
    "CREATE UNIQUE INDEX tokens_in_force ON tokens (name) WHERE revoked_ms IS NULL",
    """CREATE TABLE claims (
        slot BLOB PRIMARY KEY, owner BLOB NOT NULL, expires_ms INTEGER NOT NULL) WITHOUT ROWID""",
)

# Nothing here reads a row, as a CHECK or an index on an old table would: it takes no longer on a large store.
_FORMAT_2 = (
    *add_columns(
        "events", "reason TEXT", "judged TEXT", "inputs_reused INTEGER", "apportioned_tokens INTEGER"
    ),
    *add_columns("events", "apportioned_cost INTEGER", "renamed INTEGER", "job BLOB", "first_outcome TEXT"),
    *add_sums("inputs_reused", "apportioned_tokens", "apportioned_dollars", "apportioned_nanos"),
    *add_columns("folded", "vouched INTEGER NOT NULL DEFAULT 0", "spending INTEGER NOT NULL DEFAULT 0"),
    *add_columns("entries", "names TEXT", "share_tokens INTEGER", "share_cost INTEGER"),
    *add_columns("entries", "batch_inputs INTEGER", "text BLOB", "packed BLOB"),
    *add_columns("tokens", "budget_calendar INTEGER NOT NULL DEFAULT 0"),
    "CREATE TABLE settlements (miss BLOB PRIMARY KEY, seq INTEGER NOT NULL) WITHOUT ROWID",
    "CREATE TABLE judgements (outcome TEXT, seq INTEGER, PRIMARY KEY (outcome, seq)) WITHOUT ROWID",
    "CREATE TABLE jobs (path BLOB, seq INTEGER, PRIMARY KEY (path, seq)) WITHOUT ROWID",
    """CREATE TABLE spending (
        scope TEXT, caller TEXT, grain INTEGER, bucket INTEGER,
        dollars INTEGER NOT NULL, nanos INTEGER NOT NULL, unknown_cost INTEGER NOT NULL,
        PRIMARY KEY (scope, caller, grain, bucket)) WITHOUT ROWID""",
    "CREATE TABLE orders (latest INTEGER NOT NULL)",
    "INSERT INTO orders VALUES (0)",
    "CREATE TABLE inputs (miss BLOB, entry INTEGER, PRIMARY KEY (miss, entry)) WITHOUT ROWID",
    """CREATE TRIGGER inputs_added AFTER INSERT ON entries WHEN NEW.batch_inputs > 0 AND NEW.miss IS NOT NULL
        BEGIN INSERT INTO inputs VALUES (NEW.miss, NEW.id); END""",
    """CREATE TRIGGER inputs_erased AFTER DELETE ON entries WHEN OLD.batch_inputs > 0
        BEGIN DELETE FROM inputs WHERE miss = OLD.miss AND entry = OLD.id; END""",
    """CREATE TABLE texts (
        id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, level INTEGER NOT NULL,
        uses INTEGER NOT NULL DEFAULT 0, part_ids TEXT CHECK (instr(part_ids, 'null') = 0))""",
    "CREATE TABLE pieces (id INTEGER PRIMARY KEY, packed BLOB NOT NULL)",
    """CREATE VIEW parts AS
        SELECT texts.id AS whole, key AS place, value AS part FROM texts, json_each(part_ids)""",
    """CREATE TRIGGER parts_used AFTER INSERT ON texts WHEN NEW.level > 0 BEGIN
        UPDATE texts SET uses = uses + 1 WHERE id IN (SELECT value FROM json_each(NEW.part_ids));
        END""",
    *(
        f"""CREATE TRIGGER texts_used_{name} AFTER {change} ON entries WHEN NEW.text IS NOT NULL
        BEGIN UPDATE texts SET uses = uses + 1 WHERE digest = NEW.text; END"""
        for name, change in (("new", "INSERT"), ("repacked", "UPDATE OF text"))
    ),
    """CREATE TRIGGER texts_left AFTER DELETE ON entries WHEN OLD.text IS NOT NULL BEGIN
        UPDATE texts SET uses = uses - 1 WHERE digest = OLD.text;
        DELETE FROM texts WHERE digest = OLD.text AND uses = 0;
        END""",
    # One for each level, since a trigger does not set itself off.
    *(
        f"""CREATE TRIGGER parts_left_{level} AFTER DELETE ON texts WHEN OLD.level = {level} BEGIN
        UPDATE texts SET uses = uses - 1 WHERE id IN (SELECT value FROM json_each(OLD.part_ids));
        DELETE FROM texts WHERE id IN (SELECT value FROM json_each(OLD.part_ids)) AND uses = 0;
        END"""
        for level in (1, 2)
    ),
    """CREATE TRIGGER pieces_left AFTER DELETE ON texts WHEN OLD.level = 0
        BEGIN DELETE FROM pieces WHERE id = OLD.id; END""",
)

_FORMAT_3 = (
    "DROP TRIGGER IF EXISTS folded_whole",  # It let a server of format 1 share a store of format 2.
    "ALTER TABLE folded DROP vouched",
    # The first answer of a form stays, and none enters that was asked for before one which replaces.
    """CREATE TRIGGER entries_first_stays BEFORE INSERT ON entries WHEN length(NEW.key) = 32 BEGIN
        SELECT RAISE(IGNORE) FROM entries WHERE key = NEW.key
        AND (form IN (NEW.form, 'packed:' || NEW.form) OR (replaces = 1 AND write_order > NEW.write_order));
        END""",
    """CREATE TRIGGER entries_erased AFTER DELETE ON entries BEGIN
        DELETE FROM aliases WHERE entry = OLD.id;
        UPDATE steps SET differences = NULL
        WHERE id IN (SELECT step FROM step_entries WHERE entry = OLD.id) AND differences IS NOT NULL;
        DELETE FROM step_entries WHERE entry = OLD.id;
        DELETE FROM search_index WHERE entry = OLD.id;
        UPDATE search_index SET base = NULL, bits = NULL WHERE base = OLD.id;
        END""",
)

MIGRATIONS = [
    (*map(translate_for_sqlite, shared), *own)
    for shared, own in zip_longest(STEPS, [_FORMAT_1, _FORMAT_2, _FORMAT_3], fillvalue=())
]


def format_of(connection: sqlite3.Connection) -> int:
    """Read the file's format. It writes nothing, so that a file which is refused stays as it was."""
    application_id, version, objects = connection.execute(
        "SELECT * FROM pragma_application_id, pragma_user_version, (SELECT COUNT(*) FROM sqlite_master)"
    ).fetchone()
    if application_id != APPLICATION_ID and (application_id or version or objects):
        raise StoreError("it is not a Runic store; name another file with --store")
    return check_format(version, len(MIGRATIONS))


def migrate(connection: sqlite3.Connection) -> None:
    """Bring the file to the current format in one transaction. Processes may race to do it."""
    if format_of(connection) == len(MIGRATIONS):
        return
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for step in MIGRATIONS[format_of(connection) :]:
            for statement in step:
                connection.execute(statement)
        connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def missing_guards(connection: sqlite3.Connection) -> list[str]:
    """Name the triggers of a new store that this one lacks, or has in another wording."""
    query = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger'"
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as model:
        migrate(model)
        return sorted(name for name, _ in set(model.execute(query)) - set(connection.execute(query)))
