"""Looks up the access tokens that are in force, and holds each to its budget."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from proxy import limits
from proxy.auth.accounts import Limit, SharedAccount
from proxy.auth.budgets import budget_filter, window_of
from proxy.cache.cache import Cache
from proxy.cache.health import READ
from proxy.decision.scope import Caller, team_scope
from proxy.errors import RefusalError
from storage.interfaces import Store, StoreError
from storage.records import AccessToken


class Member(NamedTuple):
    """The bearer of an access token that is in force."""

    caller: Caller
    token: AccessToken


class Members:
    """Remembers each token for a moment. After that, all who bear it wait for one look at the store."""

    def __init__(self, store: Store, cache: Cache) -> None:
        self._store = store
        self._cache = cache
        self._accounts: dict[tuple[str, str], TokenAccount] = {}
        self._known: dict[bytes, tuple[float, Member]] = {}
        self._checks: dict[bytes, asyncio.Task[Member | RefusalError]] = {}

    async def get(self, digest: bytes) -> Member:
        recheck_at, member = self._known.get(digest, (0.0, None))
        if member and (time.monotonic() < recheck_at or READ in self._cache.health.stalled):
            return member
        if digest not in self._checks:
            self._checks[digest] = asyncio.create_task(self._check(digest, member))
        found = await asyncio.shield(self._checks[digest])
        if isinstance(found, RefusalError):
            raise found.with_headers({})
        return found

    async def _check(self, digest: bytes, known: Member | None) -> Member | RefusalError:
        began = time.monotonic()
        try:
            async with self._cache.health.time_limit(READ):
                token = await self._store.tokens.find(digest)
        except StoreError:
            return known or RefusalError(
                503, "Runic cannot read its store to check this access token. Retry soon."
            )
        finally:
            del self._checks[digest]
        if token is None or token.revoked_ms is not None:
            self._known.pop(digest, None)
            return RefusalError(
                401,
                "This access token is unknown or revoked. `runic token create` makes a new one.",
                headers={"WWW-Authenticate": "Bearer"},
            )
        member = Member(Caller(team_scope(token.team), token.name), token)
        self._known[digest] = (began + limits.TOKEN_RECHECK_S, member)
        return member

    def account_of(self, token: AccessToken) -> "TokenAccount":
        if (name := (token.team, token.name)) not in self._accounts:
            self._accounts[name] = TokenAccount(name, None, self._store.ledger, self._cache)
        self._accounts[name].member = partial(self.get, token.digest)
        return self._accounts[name]


class TokenAccount(SharedAccount):
    """The spend of an access token, and of any earlier token with its team and name."""

    member: Callable[[], Awaitable[Member]]
    """Gives the token as it is now, since it may have been edited, or refuses it if it was revoked."""

    async def _read_limit(self) -> Limit | None:
        token = (await self.member()).token
        if (budget := token.budget) is None:
            return None
        period = f" per {window_of(budget)}"
        cure = "wait, or ask its admin to raise the budget with `runic token edit`"
        return Limit(budget.nano_usd, budget_filter(token), "This access token", period, cure)
