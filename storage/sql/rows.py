"""Pieces of rows that events and entries share."""

from storage.records import Labels, Usage
from storage.sql.database import UNKNOWN_COST, UNKNOWN_USAGE


def label_columns(table: str) -> str:
    return ", ".join(f"{table}.{name}" for name in Labels._fields[:6])


def settlement_join(miss: str) -> str:
    """Calls the settlement of a miss `s`."""
    return f"LEFT JOIN settlements x ON x.miss = {miss}.id LEFT JOIN events s ON s.seq = x.seq"


def settled_usage(miss: str) -> str:
    """The columns for `read_usage`, given that join."""
    return (
        f"{miss}.tokens + COALESCE(s.tokens, 0), {miss}.cost + COALESCE(s.cost, 0), "
        f"{miss}.unknown & COALESCE(s.unknown, {miss}.unknown)"
    )


def read_usage(tokens: int, cost: int, unknown: int) -> Usage:
    return Usage(tokens, cost, not unknown & UNKNOWN_USAGE, not unknown & UNKNOWN_COST)
