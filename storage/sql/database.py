"""Declares what the portable SQL needs from a database. Placeholders are written `?`."""

import contextlib
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, Protocol

Row = Sequence[Any]
Statement = tuple[str, Sequence[Any]]


IN_ORDER = "/* in order */"
"""Starts a read that must follow an index up to its LIMIT, however few rows a planner expects to match."""
SIGN_S = 0.15
"""How long a sign of work lasts, so that whoever looks ten times a second sees it."""


class Database(Protocol):
    """Every method raises StoreError, and no driver's own error."""

    now_ms: str
    """An SQL expression for the database's clock, which all its clients share."""
    rows_per_insert: int
    """1 where statements that differ only in their arguments share a trip anyway."""

    async def lookup(self, sql: str, args: Sequence[Any] = ()) -> Sequence[Row]:
        """Make a short read that a caller waits for. It never queues behind a report."""

    async def read(self, *statements: Statement) -> list[Sequence[Row]]:
        """Make reads of any length, all from one snapshot."""

    async def write(self, *statements: Statement, flush: bool = True) -> list[Sequence[Row]]:
        """Commit one transaction. No two writes overlap, in any process. Out of space is a StoreFullError.

        With `flush` it is on disk when this returns, and otherwise within a second.
        """

    async def erase(self, *statements: Statement) -> list[Sequence[Row]]:
        """Commit a write that frees space, and so may use the room that other writes must leave."""

    def busy(self) -> bool:
        """Say whether a write of this process is under way, and the database is at work on it or one ahead.

        Never true while it waits for a lock whose holder does nothing, or for a silent server. While work
        goes on it may be false for most of a second at a time.
        """

    def insert_events(self, rows: Sequence[Row]) -> list[Statement]:
        """Make statements that add the rows in order, with `seq` rising by one, and skip those held."""

    async def scrub(self) -> None:
        """Leave no copy of deleted rows behind, as far as the database allows. It waits for no long read."""

    async def vacuum(self) -> None:
        """Give free space back to the system. It may take long, and hold up writers meanwhile."""

    async def size(self) -> int:
        """Count the bytes that the store takes on disk."""

    async def faults(self) -> list[str]:
        """Describe damage to the database itself, and guards that are missing from it."""

    async def close(self) -> None: ...


class WriteProgress:
    """Tells a busy database from a stuck one, by how long ago its writes last gave a sign of work."""

    def __init__(self) -> None:
        self._writes = 0
        self._until = 0.0

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        self._writes += 1
        try:
            yield
        finally:
            self._writes -= 1

    def note(self, work_s: float = SIGN_S) -> None:
        """Note a sign of work, which may take this long. Any thread may call it."""
        self._until = max(self._until, time.monotonic() + work_s)

    @contextlib.contextmanager
    def working(self, at_most_s: float) -> Iterator[None]:
        """Count the block as a sign of work, unless it fails."""
        before = self._until
        self.note(at_most_s)
        try:
            yield
        except BaseException:
            self._until = before
            raise
        self._until = time.monotonic() + SIGN_S

    @property
    def busy(self) -> bool:
        return self._writes > 0 and time.monotonic() < self._until


def placeholders(count: int) -> str:
    return ",".join("?" * count)


def encode(text: str) -> bytes:
    """Encode a user's text for a binary column. A text column refuses half a surrogate pair."""
    return text.encode(errors="surrogatepass")


def decode(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


def id_list(ids: Iterable[int]) -> str:
    """Write numbers into a statement, where there may be more of them than it can have arguments."""
    return ",".join(f"{id_:d}" for id_ in ids) or "0"


def slices(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def inserts(sql: str, row_sql: str, rows: Sequence[Row], rows_each: int) -> list[Statement]:
    """Make statements that each put up to `rows_each` copies of `row_sql` in the place of `{}`."""
    return [
        (sql.format(",".join([row_sql] * len(some))), list(chain.from_iterable(some)))
        for some in slices(rows, rows_each)
    ]


def select_each(sql: str, values: Iterable[Any], size: int = 128) -> list[Statement]:
    """Make statements that between them put all the values in the list that `{}` stands for."""
    return [(sql.format(placeholders(len(some))), some) for some in slices(list(values), size)]


async def lookup_each(database: Database, sql: str, values: Iterable[Any]) -> list[Row]:
    """Run the look-ups of `select_each`, and join their rows."""
    return [row for statement in select_each(sql, values) for row in await database.lookup(*statement)]
