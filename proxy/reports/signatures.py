"""Short signatures, as the log and the commands print them."""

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


def beginning(where: Filter, prefix: str | None) -> Filter:
    """Narrows the filter to the signatures that begin so."""
    if prefix is None:
        return where
    return (
        replace(where, signature=prefix) if len(prefix) == DIGITS else replace(where, signature_prefix=prefix)
    )


async def narrowed(cache: EntryStore, where: Filter, prefix: str) -> Filter:
    """Narrows it to the one stored signature that begins so, if any does. Raises ValueError if several do."""
    where = beginning(where, prefix)
    if where.signature is not None or not (newest := await cache.scan(where, limit=1)):
        return where
    one = replace(where, signature=newest[0].signature, signature_prefix=None)
    if await cache.count(where) > await cache.count(one):
        raise ValueError(f"several signatures begin with {prefix}; give more digits")
    return one
