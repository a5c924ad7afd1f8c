"""Leases on slots, timed by the database's clock, which all its clients share.

A claim lapses at `expires_ms` unless its owner takes it again. If that clock is stepped forward, a call may
be paid for twice. If it is stepped back, a dead owner's claim lasts at most `MOST_DELAY_MS` longer.
"""

from collections.abc import Collection

from storage.sql.database import Database, Statement, select_each, slices

SLOT_BYTES = 32
MOST_DELAY_MS = 60_000


class SqlClaims:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def take(self, slots: Collection[bytes], owner: bytes, lease_ms: int) -> dict[bytes, int]:
        now = self._database.now_ms
        lapsed = f"expires_ms <= {now} OR expires_ms > {now} + {lease_ms + MOST_DELAY_MS:d}"
        results = await self._database.write(
            (f"DELETE FROM claims WHERE {lapsed}", ()),
            *(self._take(some, owner, lease_ms) for some in slices(list(set(slots)), 128)),
            flush=False,
        )
        return {slot: left_ms for rows in results for slot, holder, left_ms in rows if holder != owner}

    def _take(self, slots: Collection[bytes], owner: bytes, lease_ms: int) -> Statement:
        """Take or renew slots, and return each one's claim, whoever has it."""
        now = self._database.now_ms
        sql = f"""
            INSERT INTO claims (slot, owner, expires_ms)
            VALUES {",".join([f"(?, ?, {now} + {lease_ms:d})"] * len(slots))}
            ON CONFLICT (slot) DO UPDATE SET expires_ms =
                CASE WHEN claims.owner = excluded.owner THEN excluded.expires_ms ELSE claims.expires_ms END
            RETURNING slot, owner, expires_ms - {now}"""
        return sql, [value for slot in slots for value in (slot, owner)]

    async def held_by_others(self, prefix: bytes, owner: bytes) -> list[bytes]:
        live = f"owner <> ? AND expires_ms > {self._database.now_ms}"
        rows = await self._database.lookup(
            f"SELECT slot FROM claims WHERE slot BETWEEN ? AND ? AND {live}",
            (prefix, prefix + b"\xff" * SLOT_BYTES, owner),
        )
        return [slot for (slot,) in rows]

    async def release(self, slots: Collection[bytes], owner: bytes) -> None:
        releases = select_each("DELETE FROM claims WHERE slot IN ({}) AND owner = ?", slots)
        await self._database.write(*((sql, (*some, owner)) for sql, some in releases), flush=False)
