"""Makes a consistent copy of a SQLite or PostgreSQL store that is in use, in the format that it has."""

import sqlite3
from collections.abc import Callable
from pathlib import Path

from storage.interfaces import StoreError
from storage.location import Location, StoreKind, require_postgres, sqlite_file
from storage.sqlite import schema
from storage.sqlite.connection import ThreadedConnection


def _vacuum_into(sqlite: sqlite3.Connection, empty_file: Path, is_cancelled: Callable[[], bool]) -> None:
    schema.format_of(sqlite)
    sqlite.set_progress_handler(is_cancelled, 10_000)
    sqlite.execute("PRAGMA query_only = OFF")  # It would also forbid writing the copy.
    sqlite.execute("VACUUM INTO ?", (str(empty_file),))


async def back_up(location: Location, empty_file: Path) -> None:
    try:
        match location.kind:
            case StoreKind.MEMORY:
                raise StoreError("a memory store lives inside its server")
            case StoreKind.SQLITE:
                source = ThreadedConnection(sqlite_file(location), read_only=True)
                try:
                    await source.run(_vacuum_into, empty_file, lambda: source.closing)
                finally:
                    source.shut_down()
            case StoreKind.POSTGRES:
                require_postgres()
                from storage.postgres.dump import dump

                await dump(location.address, empty_file)
    except StoreError as error:
        raise StoreError(f"cannot copy the store {location}: {error}") from error
