"""What the portable SQL needs from a database. Placeholders are written `?`."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple, Protocol

Row = Sequence[Any]
Statement = tuple[str, Sequence[Any]]


class EventRow(NamedTuple):
    """The columns of `events` that are written. A row may end at `miss` or `reason`: the rest is NULL."""

    id: bytes
    ts: int
    label: int
    tokens: int
    cost: int
    upstream_ms: int
    unknown: int
    miss: bytes | None
    outcome: str | None
    signature: bytes | None
    generation_id: str | None
    reason: str | None
    judged: str | None
    inputs_reused: int | None
    apportioned_tokens: int | None
    apportioned_cost: int | None
    renamed: int | None
    job: bytes | None
    list_price: int | None
    masked: int | None


EVENT_COLUMNS = EventRow._fields
UNKNOWN_USAGE = 1
UNKNOWN_COST = 2

IN_ORDER = "/* in order */"
"""Starts a read that must follow an index up to its LIMIT, however few rows a planner expects to match."""


class Database(Protocol):
    """Every method raises StoreError, and no driver's own error."""

    now_ms: str
    """An SQL expression for the database's clock, which all its clients share."""
    rows_per_insert: int
    """1 where statements that differ only in their arguments share a trip anyway."""

    async def lookup(self, sql: str, args: Sequence[Any] = ()) -> Sequence[Row]:
        """A short read that a caller waits for. It never queues behind a report."""

    async def read(self, *statements: Statement) -> list[Sequence[Row]]:
        """Reads of any length, all from one snapshot."""

    async def write(self, *statements: Statement, flush: bool = True) -> list[Sequence[Row]]:
        """Commit one transaction. No two writes overlap, in any process. Out of space is a StoreFullError.

        With `flush` it is on disk when this returns, and otherwise within a second.
        """

    async def erase(self, *statements: Statement) -> list[Sequence[Row]]:
        """A write that frees space, and so may use the room that other writes must leave."""

    def busy(self) -> bool:
        """Whether a write of this process is under way, and the database is at work on it or on one ahead.

        Never true while it waits for a lock whose holder does nothing, or for a silent server. While work
        goes on it may be false for most of a second at a time.
        """

    def insert_events(self, rows: Sequence[Row]) -> list[Statement]:
        """Statements that add the rows in order, with `seq` rising by one, and skip those already held."""

    async def scrub(self) -> None:
        """Leave no copy of deleted rows behind, as far as the database allows. It waits for no long read."""

    async def vacuum(self) -> None:
        """Give free space back to the system. It may take long, and hold up writers meanwhile."""

    async def size(self) -> int:
        """The bytes that the store takes on disk."""

    async def faults(self) -> list[str]:
        """Damage to the database itself, and guards that are missing from it."""

    async def close(self) -> None: ...


def marks(count: int) -> str:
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


async def lookup_each(database: Database, sql: str, values: Iterable[Any]) -> list[Row]:
    """Run `sql`, whose `{}` stands for a list, over all the values."""
    rows: list[Row] = []
    for some in slices(list(values), 128):
        rows += await database.lookup(sql.format(marks(len(some))), some)
    return rows
