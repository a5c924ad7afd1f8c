"""The tables, columns and indexes that each format from 3 on adds, declared once for both databases.

They are written in PostgreSQL's types, widest first so that no bytes go on alignment. A comment of the form
`/* … */` is SQL for SQLite alone. Triggers are in each database's own schema. A released step never changes.
"""

import re

from storage.interfaces import StoreError
from storage.records import RULE_MARKERS

KEYED_BY_RULES = " OR ".join(f"context LIKE '%{marker}%'" for marker in RULE_MARKERS)
_SERIAL = "bigint GENERATED ALWAYS AS IDENTITY"


def add_columns(table: str, *columns: str) -> list[str]:
    return [f"ALTER TABLE {table} ADD {column}" for column in columns]


def add_sums(*names: str) -> list[str]:
    return add_columns("rollups", *(f"{name} bigint NOT NULL DEFAULT 0" for name in names))


_LABELS_3 = ("upstream text NOT NULL DEFAULT 'default'", "run text", "run_id text")
_FORMAT_3 = (
    # An older server that still runs names these columns, so it can no longer read, store, erase or sum.
    "ALTER TABLE entries RENAME asked_us TO write_order",
    "ALTER TABLE removals RENAME key TO subject",
    "ALTER TABLE folded RENAME seq TO rollups",
    *add_columns("labels", *_LABELS_3),
    *add_columns("entries", *_LABELS_3, "literal_signature bytea", "rules text", "outdated smallint"),
    *add_columns("events", "list_price bigint", "masked smallint"),
    *add_sums("list_price_dollars", "list_price_nanos", "priced"),
    "CREATE INDEX entries_by_session ON entries (scope, session, id)",
    f"CREATE INDEX entries_keyed_by_rules ON entries (id) WHERE {KEYED_BY_RULES}",
    "CREATE TABLE aliases (entry bigint, key bytea, hidden bytea NOT NULL, PRIMARY KEY (key, entry))",
    "CREATE INDEX aliases_by_entry ON aliases (entry)",
    "CREATE TABLE alias_scans (key bytea PRIMARY KEY, progress text NOT NULL) /* WITHOUT ROWID */",
    f"""CREATE TABLE runs (
        seq {_SERIAL} PRIMARY KEY, started_ms bigint NOT NULL, ended_ms bigint, exit_status bigint,
        id text NOT NULL UNIQUE, name text NOT NULL,
        command text DEFAULT '[]', options text NOT NULL DEFAULT '{{}}')""",
    "CREATE INDEX runs_by_name ON runs (name, seq)",
    "CREATE INDEX labels_by_run ON labels (run_id) WHERE run_id IS NOT NULL",
    """CREATE TABLE steps (
        number bigint NOT NULL, ts bigint NOT NULL, label bigint NOT NULL, event bigint,
        sample bigint NOT NULL, sources integer NOT NULL, status smallint NOT NULL, broken smallint NOT NULL,
        id bytea PRIMARY KEY, run_id text NOT NULL, signature bytea NOT NULL, form text NOT NULL,
        result text NOT NULL, differences bytea,
        UNIQUE (run_id, number))""",
    "CREATE INDEX steps_by_label ON steps (label)",
    # The key comes first, or SQLite 3.40's integrity check reports NULLs that are not there.
    """CREATE TABLE step_entries (
        step bytea, place integer, entry bigint NOT NULL, PRIMARY KEY (step, place)) /* WITHOUT ROWID */""",
    "CREATE INDEX step_entries_by_entry ON step_entries (entry)",
    "CREATE TABLE search_index (entry bigint PRIMARY KEY, base bigint, bits bytea)",
    "CREATE INDEX search_index_by_base ON search_index (base) WHERE base IS NOT NULL",
    "CREATE INDEX search_index_outdated ON search_index (entry) WHERE bits IS NULL",
)

STEPS: list[tuple[str, ...]] = [(), (), _FORMAT_3]
"""One for each format. Each database declares the whole of formats 1 and 2 itself."""


def check_format(version: int, newest: int) -> int:
    if version > newest:
        raise StoreError(f"it has format {version}, and this Runic reads up to {newest}; upgrade Runic")
    return version


def translate_for_sqlite(statement: str) -> str:
    statement = re.sub(rf"\b({_SERIAL}|bigint|smallint)\b", "INTEGER", statement)
    return re.sub(r"/\*|\*/", "", statement).replace("bytea", "BLOB")
