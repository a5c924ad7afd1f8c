"""Keeps team members' access tokens, by digest."""

from storage.records import AccessToken, Budget, CalendarBudget
from storage.sql.database import Database, Row, placeholders

_COLUMNS = "digest, name, team, created_ms, revoked_ms, budget_nano_usd, budget_window_s, budget_calendar"


def _read(row: Row) -> AccessToken:
    digest, name, team, created_ms, revoked_ms, nano_usd, window_s, calendar = row
    budget = None if nano_usd is None else (CalendarBudget if calendar else Budget)(nano_usd, window_s)
    return AccessToken(digest, name, team, created_ms, budget, revoked_ms)


def _budget_values(budget: Budget | None) -> Row:
    return (*(budget or (None, None)), int(isinstance(budget, CalendarBudget)))


class SqlTokens:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, token: AccessToken) -> bool:
        values = (*token[:4], token.revoked_ms, *_budget_values(token.budget))
        sql = f"INSERT INTO tokens ({_COLUMNS}) VALUES ({placeholders(8)}) ON CONFLICT DO NOTHING RETURNING 1"
        (rows,) = await self._database.write((sql, values))
        return bool(rows)

    async def find(self, digest: bytes) -> AccessToken | None:
        rows = await self._database.lookup(f"SELECT {_COLUMNS} FROM tokens WHERE digest = ?", (digest,))
        return _read(rows[0]) if rows else None

    async def all(self) -> list[AccessToken]:
        rows = await self._database.lookup(f"SELECT {_COLUMNS} FROM tokens ORDER BY created_ms, name")
        return [_read(row) for row in rows]

    async def revoke(self, name: str, now_ms: int) -> bool:
        return await self._change(name, "revoked_ms = ?", (now_ms,))

    async def set_budget(self, name: str, budget: Budget | None) -> bool:
        changes = "budget_nano_usd = ?, budget_window_s = ?, budget_calendar = ?"
        return await self._change(name, changes, _budget_values(budget))

    async def _change(self, name: str, changes: str, values: Row) -> bool:
        sql = f"UPDATE tokens SET {changes} WHERE name = ? AND revoked_ms IS NULL RETURNING 1"
        (rows,) = await self._database.write((sql, (*values, name)))
        return bool(rows)
