"""Looks up the access tokens that are in force, and caches them briefly."""

import asyncio
import time
from typing import NamedTuple

from proxy import limits
from proxy.cache.health import READ, Health
from proxy.decision.scope import Caller, team_scope
from proxy.errors import RefusalError
from storage.interfaces import StoreError, Tokens
from storage.records import AccessToken


class Member(NamedTuple):
    """The bearer of an access token that is in force."""

    caller: Caller
    token: AccessToken


class Members:
    """Remembers each token for a moment. After that, all who bear it wait for one look at the store."""

    def __init__(self, tokens: Tokens, health: Health) -> None:
        self._tokens = tokens
        self._health = health
        self._known: dict[bytes, tuple[float, Member]] = {}
        self._checks: dict[bytes, asyncio.Task[Member | RefusalError]] = {}

    async def get(self, digest: bytes) -> Member:
        recheck_at, member = self._known.get(digest, (0.0, None))
        if member and (time.monotonic() < recheck_at or READ in self._health.stalled):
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
            async with self._health.time_limit(READ):
                token = await self._tokens.find(digest)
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
