"""A whole store on one database."""

from storage.sql import rollups
from storage.sql.audit import audit
from storage.sql.cache import SqlCache
from storage.sql.claims import SqlClaims
from storage.sql.database import Database
from storage.sql.ledger import SqlLedger
from storage.sql.tokens import SqlTokens


class SqlStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.cache = SqlCache(database)
        self.ledger = SqlLedger(database)
        self.tokens = SqlTokens(database)
        self.claims = SqlClaims(database)

    async def tidy(self) -> bool:
        ((unfolded,),) = await self._database.lookup(rollups.UNFOLDED)
        if unfolded > 0:
            await self._database.write(*rollups.FOLD)
        return bool(unfolded > rollups.FOLD_EVENTS)

    async def audit(self) -> list[str]:
        return await audit(self._database)

    async def close(self) -> None:
        await self._database.close()
