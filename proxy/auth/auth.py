"""Who a caller is, and whether it may spend."""

import asyncio
import contextlib
import hmac
import time
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple

from proxy import limits
from proxy.cache.cache import Cache
from proxy.cache.health import READ, Health
from proxy.decision.scope import (
    ACCESS_TOKEN_PREFIX,
    ADMIN,
    Caller,
    key_scope,
    named_scope,
    team_scope,
    token_digest,
)
from proxy.dialects import RequestTraits
from proxy.errors import RefusalError
from proxy.settings import Settings
from proxy.util.units import format_window, now_ms, show_usd
from storage.interfaces import Ledger, Store, StoreError
from storage.records import AccessToken, Filter, Totals

_BEARER = {"WWW-Authenticate": "Bearer"}


class Credential(NamedTuple):
    """What the request's secrets say by themselves, before the store is asked."""

    caller: Caller
    is_admin: bool
    token_digest: bytes | None


class Member(NamedTuple):
    """The bearer of an access token that is in force."""

    caller: Caller
    token: AccessToken


async def spent_nano_usd(ledger: Ledger, token: AccessToken) -> int:
    """Within the window of its budget, or ever. A new token with an old name carries on from the old one."""
    since_ms = max(0, now_ms() - token.budget.window_s * 1000) if token.budget else None
    totals = await ledger.totals(Filter(team_scope(token.team), caller=token.name, since_ms=since_ms))
    return totals.get(None, Totals()).spent_nano_usd


class Auth:
    """Recognises credentials, and rules on what the bearer of an access token may do."""

    def __init__(
        self, settings: Settings, store: Store, cache: Cache, health: Health, aliases: Mapping[bytes, bytes]
    ) -> None:
        self._aliases = aliases
        self._settings = settings
        self._store = store
        self._cache = cache
        self._health = health
        self._members: dict[bytes, tuple[float, Member]] = {}

    def recognise(self, secrets: tuple[bytes, ...]) -> Credential:
        if self._aliases:
            secrets = tuple(filter(None, dict.fromkeys(self._aliases.get(s, s) for s in secrets)))
        admin_token, shared = self._settings.admin_token, self._settings.scope
        is_admin = admin_token is not None and any(
            hmac.compare_digest(s, admin_token.encode()) for s in secrets
        )
        token = next((secret for secret in secrets if secret.startswith(ACCESS_TOKEN_PREFIX)), None)
        scope = named_scope(shared) if shared else ADMIN if is_admin else key_scope(secrets)
        return Credential(Caller(scope), is_admin, token_digest(token) if token and not is_admin else None)

    async def member(self, digest: bytes) -> Member:
        recheck_at, member = self._members.get(digest, (0.0, None))
        now = time.monotonic()
        if member and (now < recheck_at or READ in self._health.stalled):
            return member
        if member:  # Others go on with what is known while this caller asks.
            self._members[digest] = (now + limits.TOKEN_RECHECK_S / 2, member)
        try:
            async with asyncio.timeout(limits.STORE_WAIT_S):
                token = await self._store.tokens.find(digest)
        except (StoreError, TimeoutError) as error:
            if isinstance(error, TimeoutError):
                self._health.stall(READ)
            if member:
                return member
            raise RefusalError(
                503, "Runic cannot read its store to check this access token. Retry soon."
            ) from None
        if token is None or token.revoked_ms is not None:
            self._members.pop(digest, None)
            raise RefusalError(
                401,
                "This access token is unknown or revoked. `runic token create` makes a new one.",
                headers=_BEARER,
            )
        member = Member(Caller(team_scope(token.team), token.name), token)
        self._members[digest] = (now + limits.TOKEN_RECHECK_S, member)
        return member

    @contextlib.asynccontextmanager
    async def permit(self, member: Member | None, traits: RequestTraits) -> AsyncIterator[str | None]:
        """Allow a call on a cached route, which is made and recorded inside the block.

        Gives the key that takes an access token's place.
        """
        if member is None:
            yield None
            return
        if traits.side_effects:
            raise RefusalError(403, "An access token cannot use server tools that act. Use your own API key.")
        await self._check_budget(member)
        yield self._upstream_key()

    @contextlib.asynccontextmanager
    async def permit_other(self, member: Member | None, method: str, path: str) -> AsyncIterator[str | None]:
        """As `permit`, for a call that is only relayed."""
        if member and (method, path) != ("GET", "models"):
            raise RefusalError(403, "An access token works on the cached routes and GET models alone.")
        yield self._upstream_key() if member else None

    def _upstream_key(self) -> str:
        if self._settings.upstream_key is None:
            raise RefusalError(
                403, "This proxy has no --upstream-key for access tokens. Ask its admin to set one."
            )
        return self._settings.upstream_key

    async def _check_budget(self, member: Member) -> None:
        if budget := member.token.budget:
            try:
                async with asyncio.timeout(limits.STORE_WAIT_S):
                    spent = await spent_nano_usd(self._store.ledger, member.token)
            except (StoreError, TimeoutError):
                raise RefusalError(
                    503, "Runic cannot read its store to check your budget. Retry soon."
                ) from None
            if spent >= budget.nano_usd:
                raise RefusalError(
                    402,
                    f"This access token has spent {show_usd(spent)} of its {show_usd(budget.nano_usd)} per "
                    f"{format_window(budget.window_s)}. Hits are still served; for more, wait or ask for a "
                    "token with a larger budget.",
                )
