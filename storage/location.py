"""Parses what a user typed as `--store`, and opens that store."""

import asyncio
import hashlib
import os
import re
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from enum import Enum, auto
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, urlsplit

import platformdirs

from storage import spill
from storage.interfaces import Store, StoreError
from storage.memory import MemoryStore
from storage.sql.store import SqlStore
from storage.sqlite.connection import check_library
from storage.sqlite.database import SqliteDatabase
from storage.sqlite.schema import MIGRATIONS

if TYPE_CHECKING:
    from storage.postgres.database import PostgresDatabase

_CHOOSES_STORE = re.compile(
    "host|port|user|dbname|database|service|schema|search_path|options", re.IGNORECASE
)


def _data_folder() -> Path:
    return platformdirs.user_data_path("runic", appauthor=False)


class StoreKind(Enum):
    MEMORY = auto()
    SQLITE = auto()
    POSTGRES = auto()


@dataclass(frozen=True, repr=False)
class Location:
    """Where a store is, and of which kind."""

    kind: StoreKind
    address: str
    """A path or a URL. It may hold a password: show `str(location)` instead."""

    @classmethod
    def parse(cls, text: str | None) -> "Location":
        """Parse a path, a URL or `memory`. None, or no text, is the default store."""
        text = (text or "").strip()
        if not text:
            return cls(StoreKind.SQLITE, str(_data_folder() / "runic.db"))
        if text.lower() in ("memory", ":memory:"):
            return cls(StoreKind.MEMORY, "memory")
        scheme, is_url, rest = text.partition("://")
        if not is_url:
            if re.match(r"(host|hostaddr|server|dbname|user) *=", text, re.IGNORECASE):
                raise ValueError("write a PostgreSQL store as postgresql://USER:PASSWORD@HOST:5432/DATABASE")
            return cls(StoreKind.SQLITE, str(Path(text).expanduser().absolute()))
        if not re.fullmatch(r"(jdbc:)?postgres(ql)?(\+\w+)?", scheme.lower()):
            raise ValueError(f"{scheme}:// is no kind of store; use a file path, memory or postgresql://…")
        urlsplit(text)
        return cls(StoreKind.POSTGRES, f"postgresql://{rest}")

    @property
    def spill_prefix(self) -> Path:
        """How the paths of this store's spill files begin: beside a SQLite file, else in the data folder."""
        if self.kind is StoreKind.SQLITE:
            return Path(f"{Path(self.address).resolve()}-")
        # All that chooses the database and the schema, and nothing that may change while they stay.
        url = urlsplit(self.address)
        params = [*parse_qsl(url.query), *(item for item in os.environ.items() if item[0].startswith("PG"))]
        chosen = sorted(param for param in params if _CHOOSES_STORE.search(param[0]))
        identity = repr((url.username, url.netloc.rpartition("@")[2], url.path, chosen))
        return _data_folder() / f"postgres-{hashlib.sha256(identity.encode()).hexdigest()[:16]}-"

    def __str__(self) -> str:
        if self.kind is not StoreKind.POSTGRES:
            return self.address
        base, _, query = self.address.removeprefix("postgresql://").partition("?")
        return "postgresql://" + ("…" if "@" in query else base.rpartition("@")[2])  # Either may be secret.


def sqlite_file(location: Location, *, must_exist: bool = True) -> Path:
    """Return the store's path, having checked that SQLite can use it."""
    check_library()
    path = Path(location.address)
    if path.is_dir():
        raise StoreError(f"it is a folder; name a file, such as {path / 'runic.db'}")
    if must_exist and not path.exists():
        raise StoreError("there is no such file yet; `runic serve` makes it, and --store names another")
    return path


def require_postgres() -> None:
    if not find_spec("asyncpg"):
        raise StoreError("it needs the postgres extra: pip install '.[postgres]'")


async def _open(location: Location, create: bool, read_only: bool, closers: AsyncExitStack) -> Store:
    database: SqliteDatabase | PostgresDatabase
    if location.kind is StoreKind.MEMORY:
        return MemoryStore()
    if location.kind is StoreKind.POSTGRES:
        require_postgres()
        from storage.postgres import database as postgres

        database = await postgres.PostgresDatabase.open(location.address, read_only=read_only)
    elif (path := sqlite_file(location, must_exist=not create)).exists() or not read_only:
        database = await SqliteDatabase.open(path, read_only=read_only)
    else:
        return MemoryStore()
    closers.push_async_callback(database.close)
    if read_only and (version := await database.read_format()) < len(MIGRATIONS):
        if version == 0:
            return MemoryStore()
        # The SQL knows only the newest format, and an upgrade would lock the store's own release out.
        copy = Path(closers.enter_context(tempfile.TemporaryDirectory(prefix="runic-")), "copy.db")
        await database.copy_to_sqlite(copy)
        await (await SqliteDatabase.open(copy)).close()
        database = await SqliteDatabase.open(copy, read_only=True)
        closers.push_async_callback(database.close)
    return SqlStore(database)


@asynccontextmanager
async def opened(location: Location, *, create: bool = True, read_only: bool = False) -> AsyncIterator[Store]:
    """Open a store for a block: upgrade it if it is older, and recover its spill files.

    Without `create`, a missing file is an error. `read_only` changes nothing: a store that is not made yet
    reads as empty, and an older one is read from an upgraded temporary copy.
    """
    async with AsyncExitStack() as closers:
        try:
            store = await _open(location, create, read_only, closers)
        except StoreError as error:
            raise StoreError(f"cannot use the store {location}: {error}") from error
        if not (
            read_only
            or location.kind is StoreKind.MEMORY
            or await spill.recover_files(store, location.spill_prefix)
        ):
            closers.callback(asyncio.create_task(spill.keep_recovering(store, location.spill_prefix)).cancel)
        yield store
