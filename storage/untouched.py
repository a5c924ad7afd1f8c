"""Lets a SQLite store be read without the upgrade that would lock its own release out."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from storage.interfaces import StoreError
from storage.location import Kind, Location
from storage.sqlite import schema
from storage.sqlite.connection import translate


def events_if_older(location: Location) -> int | None:
    """None if there is nothing to upgrade. What is wrong with a file is left for opening it to say."""
    if location.kind is not Kind.SQLITE:
        return None
    try:
        with closing(sqlite3.connect(f"{Path(location.address).as_uri()}?mode=rw", uri=True)) as connection:
            version, events = connection.execute(
                "SELECT user_version, (SELECT COALESCE(MAX(seq), 0) FROM events) FROM pragma_user_version"
            ).fetchone()
    except sqlite3.Error:
        return None
    return events if 0 < version < len(schema.MIGRATIONS) else None


def _copy(path: str, copy: str) -> None:
    """Page by page, so that the copy has whatever damage the file has."""
    try:
        with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(copy)) as target:
            source.backup(target)
    except sqlite3.Error as error:
        raise StoreError(f"cannot copy the store {path} to {copy}: {translate(error)}") from error


@contextmanager
def untouched(location: Location) -> Iterator[Location]:
    """The store itself, or a temporary copy if it is older."""
    if events_if_older(location) is None:
        yield location
        return
    with tempfile.TemporaryDirectory(prefix="runic-") as folder:
        copy = Location(Kind.SQLITE, str(Path(folder, "copy.db")))
        _copy(location.address, copy.address)
        yield copy
