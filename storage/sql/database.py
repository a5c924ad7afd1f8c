"""What the portable SQL needs from a database. Placeholders are written `?`."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

Row = Sequence[Any]
Statement = tuple[str, Sequence[Any]]

EVENT_COLUMNS = (
    "id",
    "ts",
    "label",
    "tokens",
    "cost",
    "upstream_ms",
    "unknown",
    "miss",
    "outcome",
    "signature",
    "generation_id",
    "reason",
    "judged",
    "inputs_reused",
    "apportioned_tokens",
    "apportioned_cost",
    "renamed",
    "job",
)
"""The order of an event row. It may end after `miss` or `reason`: the rest is NULL."""

UNKNOWN_USAGE = 1
UNKNOWN_COST = 2

IN_ORDER = "/* in order */"
"""Starts a read that must follow an index up to its LIMIT, however few rows a planner expects to match."""


class Database(Protocol):
    """Every method raises StoreError, and no driver's own error."""

    now_ms: str
    """An SQL expression for the database's clock, which all its clients share."""

    async def lookup(self, sql: str, args: Sequence[Any] = ()) -> Sequence[Row]:
        """A short read that a caller waits for. It never queues behind a report."""

    async def read(self, *statements: Statement) -> list[Sequence[Row]]:
        """Reads of any length, all from one snapshot."""

    async def write(self, *statements: Statement) -> list[Sequence[Row]]:
        """One transaction. No two writes overlap, in any process. Out of space is a StoreFullError."""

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


def slices(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


async def lookup_each(database: Database, sql: str, values: Iterable[Any]) -> list[Row]:
    """Run `sql`, whose `{}` stands for a list, over all the values."""
    rows: list[Row] = []
    for some in slices(list(values), 128):
        rows += await database.lookup(sql.format(marks(len(some))), some)
    return rows
