"""Leases, timed by the database's clock so that machines need not agree on theirs."""

from collections.abc import Collection

from storage.sql.database import Database, marks, slices


class SqlClaims:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def take(self, slots: Collection[bytes], owner: bytes, lease_ms: int) -> set[bytes]:
        now = self._database.now_ms
        _, *results = await self._database.write(
            (f"DELETE FROM claims WHERE expires_ms <= {now} AND owner <> ?", (owner,)),
            *(
                (
                    "INSERT INTO claims (slot, owner, expires_ms) VALUES "
                    + ",".join([f"(?, ?, {now} + {lease_ms:d})"] * len(some))
                    + " ON CONFLICT (slot) DO UPDATE SET expires_ms = excluded.expires_ms"
                    " WHERE claims.owner = excluded.owner RETURNING slot",
                    [value for slot in some for value in (slot, owner)],
                )
                for some in slices(list(set(slots)), 128)
            ),
        )
        return {slot for rows in results for (slot,) in rows}

    async def release(self, slots: Collection[bytes], owner: bytes) -> None:
        await self._database.write(
            *(
                (f"DELETE FROM claims WHERE owner = ? AND slot IN ({marks(len(some))})", (owner, *some))
                for some in slices(list(slots), 128)
            )
        )
