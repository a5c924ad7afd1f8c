"""Leases that a step of the wall clock neither stretches nor cuts short.

A claim lapses once a process has watched it go unrenewed for a lease, by its monotonic clock. It also
lapses at `expires_ms`, by the database's clock, unless that clock has only just stepped.
"""

import math
import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

from storage.sql.database import Database, Row, Statement, marks, slices

SLOT_BYTES = 32
STEP_MS = 500
"""A smaller change in the database's clock is taken for a slow reply."""
SETTLING_SHARE = 1 / 3
"""The part of a lease in which every live owner renews, and so catches up with a step."""


class _Sighting(NamedTuple):
    """Another's claim, and since when it has not changed."""

    owner: bytes
    expires_ms: int
    since: float


class SqlClaims:
    """`Claims` on any `Database`."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._seen: dict[bytes, _Sighting] = {}
        self._lead_ms = (time.time() - time.monotonic()) * 1000
        """How far the database's clock is ahead of the monotonic one."""
        self._settled_at = -math.inf
        self._lease_s = math.inf
        """As last asked for. All processes ask for the same."""

    async def take(self, slots: Collection[bytes], owner: bytes, lease_ms: int) -> set[bytes]:
        self._lease_s, now, clock = lease_ms / 1000, time.monotonic(), self._database.now_ms
        lapsed = {slot: seen for slot, seen in self._seen.items() if now - seen.since >= self._lease_s}
        *results, ((clock_ms,),) = await self._database.write(
            (
                f"DELETE FROM claims WHERE expires_ms <= {clock} AND expires_ms <= ? AND owner <> ?",
                (self._trusted_ms(now), owner),
            ),
            *(
                ("DELETE FROM claims WHERE slot = ? AND owner = ? AND expires_ms = ?", (slot, *seen[:2]))
                for slot, seen in lapsed.items()
            ),
            *(self._taking(some, owner, lease_ms) for some in slices(list(set(slots)), 128)),
            (f"SELECT {clock}", ()),
            flush=False,
        )
        now = time.monotonic()
        if (lead_ms := clock_ms - now * 1000) > self._lead_ms + STEP_MS:
            self._settled_at = now + self._lease_s * SETTLING_SHARE
        self._lead_ms = lead_ms
        for slot in lapsed:
            self._seen.pop(slot, None)
        claims = [row for rows in results for row in rows]
        self._watch([claim for claim in claims if claim[1] != owner], now)
        return {slot for slot, holder, _ in claims if holder == owner}

    async def count(self, prefix: bytes, but_owner: bytes) -> int:
        claims = await self._database.lookup(
            f"""
            SELECT slot, owner, expires_ms FROM claims WHERE slot BETWEEN ? AND ? AND owner <> ?
            AND (expires_ms > {self._database.now_ms} OR expires_ms > ?)""",
            (prefix, prefix + b"\xff" * SLOT_BYTES, but_owner, self._trusted_ms(time.monotonic())),
        )
        self._watch(claims, now := time.monotonic())
        return sum(now - self._seen[slot].since < self._lease_s for slot, _, _ in claims)

    def unrenewed_s(self, slot: bytes) -> float:
        return time.monotonic() - self._seen[slot].since if slot in self._seen else 0

    def _trusted_ms(self, now: float) -> int:
        """How far the database's clock can be believed to have come."""
        return round(now * 1000 + self._lead_ms) + STEP_MS if now >= self._settled_at else 0

    def _watch(self, claims: Sequence[Row], now: float) -> None:
        for slot, owner, expires_ms in claims:
            if slot not in self._seen or self._seen[slot][:2] != (owner, expires_ms):
                self._seen[slot] = _Sighting(owner, expires_ms, now)

    def _taking(self, slots: Sequence[bytes], owner: bytes, lease_ms: int) -> Statement:
        """Returns each slot's claim, whoever has it. A renewal always changes it, so that watchers see it."""
        values = ",".join([f"(?, ?, {self._database.now_ms} + {lease_ms:d})"] * len(slots))
        sql = f"""
            INSERT INTO claims (slot, owner, expires_ms) VALUES {values}
            ON CONFLICT (slot) DO UPDATE SET expires_ms = CASE
                WHEN claims.owner <> excluded.owner THEN claims.expires_ms
                WHEN claims.expires_ms = excluded.expires_ms THEN claims.expires_ms + 1
                ELSE excluded.expires_ms END
            RETURNING slot, owner, expires_ms"""
        return sql, [value for slot in slots for value in (slot, owner)]

    async def release(self, slots: Collection[bytes], owner: bytes) -> None:
        await self._database.write(
            *(
                (f"DELETE FROM claims WHERE owner = ? AND slot IN ({marks(len(some))})", (owner, *some))
                for some in slices(list(slots), 128)
            ),
            flush=False,
        )
