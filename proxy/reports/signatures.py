"""Parses and resolves the first digits of a signature, as the log and the commands print them."""

import re
from dataclasses import replace

from storage.interfaces import EntryStore
from storage.records import Filter

LEAST_DIGITS = 6
DIGITS = 64


def parse_prefix(text: str) -> str:
    if not re.fullmatch(f"[0-9a-f]{{{LEAST_DIGITS},{DIGITS}}}", prefix := text.strip().lower()):
        raise ValueError(
            f"a signature is {DIGITS} hex digits, as in X-Runic-Signature; give at least {LEAST_DIGITS}"
        )
    return prefix


def with_prefix(where: Filter, prefix: str | None) -> Filter:
    if prefix is None:
        return where
    return (
        replace(where, signature=prefix) if len(prefix) == DIGITS else replace(where, signature_prefix=prefix)
    )


async def resolve_prefix(entries: EntryStore, where: Filter, prefix: str) -> Filter:
    """Narrow a filter to the one stored signature with the prefix, if any. Raises ValueError for several."""
    where = with_prefix(where, prefix)
    if where.signature is not None or not (newest := await entries.scan(where, limit=1)):
        return where
    one = replace(where, signature=newest[0].signature, signature_prefix=None)
    if await entries.count(where) > await entries.count(one):
        raise ValueError(f"several signatures begin with {prefix}; give more digits")
    return one
