"""Opens a SQLite store to be read, without the upgrade that would lock its own release out."""

import sqlite3
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path

from storage.backup import back_up
from storage.interfaces import Store, StoreError
from storage.location import Kind, Location, opened
from storage.sqlite import schema


def _events_if_older(location: Location) -> int | None:
    """None if there is nothing to upgrade. What is wrong with a file is left for opening it to say."""
    try:
        with closing(sqlite3.connect(f"{Path(location.address).as_uri()}?mode=rw", uri=True)) as connection:
            version, events = connection.execute(
                "SELECT user_version, (SELECT COALESCE(MAX(seq), 0) FROM events) FROM pragma_user_version"
            ).fetchone()
    except sqlite3.Error:
        return None
    return events if 0 < version < len(schema.MIGRATIONS) else None


@asynccontextmanager
async def untouched(location: Location) -> AsyncIterator[Store]:
    """An older store is read from a copy, so the block fails at its end if the store has gained events."""
    if (events := _events_if_older(location)) is None:
        async with opened(location, create=False) as store:
            yield store
        return
    with tempfile.TemporaryDirectory(prefix="runic-") as folder:
        copy = Path(folder, "copy.db")
        await back_up(location, copy)
        async with opened(Location(Kind.SQLITE, str(copy))) as store:
            yield store
    if _events_if_older(location) != events:
        raise StoreError("the source is still in use; stop its server, and run this again to add what is new")
