"""A consistent copy of a store that is in use, in the format that it has."""

import sqlite3
from contextlib import closing
from pathlib import Path

from storage.interfaces import StoreError
from storage.location import Kind, Location, existing_file, require_postgres
from storage.sqlite import schema
from storage.sqlite.connection import check_library, translate


def _copy(path: Path, empty_file: Path) -> None:
    check_library()
    try:
        with closing(sqlite3.connect(path)) as connection:
            schema.format_of(connection)
            connection.execute("VACUUM INTO ?", (str(empty_file),))
    except sqlite3.Error as error:
        raise translate(error) from error


async def back_up(location: Location, empty_file: Path) -> None:
    try:
        match location.kind:
            case Kind.MEMORY:
                raise StoreError("a memory store lives inside its server")
            case Kind.SQLITE:
                _copy(existing_file(location), empty_file)
            case Kind.POSTGRES:
                require_postgres()
                from storage.postgres.dump import dump

                await dump(location.address, empty_file)
    except StoreError as error:
        raise StoreError(f"cannot copy the store {location}: {error}") from error
