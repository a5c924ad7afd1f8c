"""Access tokens."""

from storage.records import AccessToken, Budget
from storage.sql.database import Database, Row, marks

_COLUMNS = "digest, name, team, created_ms, budget_nano_usd, budget_window_s, revoked_ms"


def _read(row: Row) -> AccessToken:
    digest, name, team, created_ms, nano_usd, window_s, revoked_ms = row
    budget = None if nano_usd is None else Budget(nano_usd, window_s)
    return AccessToken(digest, name, team, created_ms, budget, revoked_ms)


class SqlTokens:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, token: AccessToken) -> bool:
        values = (*token[:4], *(token.budget or (None, None)), token.revoked_ms)
        (rows,) = await self._database.write(
            (
                f"INSERT INTO tokens ({_COLUMNS}) VALUES ({marks(7)}) ON CONFLICT DO NOTHING RETURNING 1",
                values,
            )
        )
        return bool(rows)

    async def find(self, digest: bytes) -> AccessToken | None:
        rows = await self._database.lookup(f"SELECT {_COLUMNS} FROM tokens WHERE digest = ?", (digest,))
        return _read(rows[0]) if rows else None

    async def all(self) -> list[AccessToken]:
        rows = await self._database.lookup(f"SELECT {_COLUMNS} FROM tokens ORDER BY created_ms, name")
        return [_read(row) for row in rows]

    async def revoke(self, name: str, now_ms: int) -> bool:
        (rows,) = await self._database.write(
            (
                "UPDATE tokens SET revoked_ms = ? WHERE name = ? AND revoked_ms IS NULL RETURNING 1",
                (now_ms, name),
            )
        )
        return bool(rows)
