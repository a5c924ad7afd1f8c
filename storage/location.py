"""From what a user typed as `--store` to an open store."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from enum import Enum, auto
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs

from storage.interfaces import Store, StoreError
from storage.memory import MemoryStore
from storage.sql.store import SqlStore
from storage.sqlite.database import SqliteDatabase


class Kind(Enum):
    MEMORY = auto()
    SQLITE = auto()
    POSTGRES = auto()


@dataclass(frozen=True, repr=False)
class Location:
    """Where a store is, and of which kind."""

    kind: Kind
    address: str
    """A path or a URL. It may hold a password: show `str(location)` instead."""

    @classmethod
    def parse(cls, text: str | None) -> "Location":
        """None, or no text, is the default store."""
        text = (text or "").strip()
        if not text:
            return cls(Kind.SQLITE, str(platformdirs.user_data_path("runic", appauthor=False) / "runic.db"))
        if text.lower() in ("memory", ":memory:"):
            return cls(Kind.MEMORY, "memory")
        scheme, is_url, rest = text.partition("://")
        if not is_url:
            if re.match(r"(host|hostaddr|server|dbname|user) *=", text, re.IGNORECASE):
                raise ValueError("write a PostgreSQL store as postgresql://USER:PASSWORD@HOST:5432/DATABASE")
            return cls(Kind.SQLITE, str(Path(text).expanduser().absolute()))
        if not re.fullmatch(r"(jdbc:)?postgres(ql)?(\+\w+)?", scheme.lower()):
            raise ValueError(f"{scheme}:// is no kind of store; use a file path, memory or postgresql://…")
        urlsplit(text)
        return cls(Kind.POSTGRES, f"postgresql://{rest}")

    def __str__(self) -> str:
        if self.kind is not Kind.POSTGRES:
            return self.address
        base, _, query = self.address.removeprefix("postgresql://").partition("?")
        return "postgresql://" + ("…" if "@" in query else base.rpartition("@")[2])  # Either may be secret.


def existing_file(location: Location) -> Path:
    path = Path(location.address)
    if not path.exists():
        raise StoreError("there is no such file yet; `runic serve` makes it, and --store names another")
    return path


def require_postgres() -> None:
    if not find_spec("asyncpg"):
        raise StoreError("it needs the postgres extra: pip install '.[postgres]'")


async def _open(location: Location, create: bool) -> Store:
    match location.kind:
        case Kind.MEMORY:
            return MemoryStore()
        case Kind.SQLITE:
            return SqlStore(
                await SqliteDatabase.open(Path(location.address) if create else existing_file(location))
            )
        case Kind.POSTGRES:
            require_postgres()
            from storage.postgres.database import PostgresDatabase

            return SqlStore(await PostgresDatabase.open(location.address))


@asynccontextmanager
async def opened(location: Location, *, create: bool = True) -> AsyncIterator[Store]:
    try:
        store = await _open(location, create)
    except StoreError as error:
        raise StoreError(f"cannot use the store {location}: {error}") from error
    try:
        yield store
    finally:
        await store.close()
