"""Pieces of rows that events and entries share."""

from storage.records import Labels, Usage
from storage.sql.database import UNKNOWN_COST, UNKNOWN_USAGE


def label_columns(table: str) -> str:
    return ", ".join(f"{table}.{name}" for name in Labels._fields)


def read_usage(tokens: int, cost: int, unknown: int) -> Usage:
    return Usage(tokens, cost, not unknown & UNKNOWN_USAGE, not unknown & UNKNOWN_COST)
