"""Copies a PostgreSQL store into a SQLite file of the same format. Both have the same tables and columns."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from storage.postgres import schema
from storage.postgres.connection import Connection
from storage.sql.database import placeholders
from storage.sqlite.connection import to_store_error
from storage.sqlite.schema import APPLICATION_ID, MIGRATIONS

ROWS_PER_READ = 200
_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"


async def copy_to_sqlite(source: Connection, file: Path) -> None:
    await source.execute(source.begin("REPEATABLE READ READ ONLY"))
    await source.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
    version = await schema.format_of(source)
    try:
        with closing(sqlite3.connect(file)) as target, target:
            target.execute("PRAGMA synchronous = OFF")
            for step in MIGRATIONS[:version]:
                target.executescript(";".join(step))
            target.executescript(f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {version}")
            # The rows that triggers would add are copied like any others.
            triggers = target.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'").fetchall()
            target.executescript("".join(f"DROP TRIGGER {name};" for name, _ in triggers))
            for (table,) in target.execute(_TABLES).fetchall():
                await _copy_table(source, target, table)
            target.executescript(";".join(sql for _, sql in triggers))
    except sqlite3.Error as error:
        raise to_store_error(error) from error
    await source.execute("COMMIT")


async def _copy_table(source: Connection, target: sqlite3.Connection, table: str) -> None:
    columns = [name for (name,) in target.execute("SELECT name FROM pragma_table_info(?)", (table,))]
    target.execute(f"DELETE FROM {table}")
    await source.execute(f"DECLARE {table} CURSOR FOR SELECT {', '.join(columns)} FROM {table}")
    while rows := await source.fetch(f"FETCH {ROWS_PER_READ} FROM {table}"):
        target.executemany(
            f"INSERT INTO {table} VALUES ({placeholders(len(columns))})",
            [[json.dumps(value) if isinstance(value, list) else value for value in row] for row in rows],
        )
