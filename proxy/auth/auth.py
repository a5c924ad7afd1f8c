"""Who a caller is, and whether it may spend."""

import contextlib
import hmac
import re
from collections.abc import AsyncIterator, Callable, Mapping
from typing import NamedTuple

from proxy.auth.accounts import Accounts
from proxy.auth.members import Member, Members
from proxy.cache.cache import Cache
from proxy.cache.health import Health
from proxy.decision.decision import Decision
from proxy.decision.scope import ACCESS_TOKEN_PREFIX, ADMIN, Caller, key_scope, named_scope, token_digest
from proxy.dialects import MEDIA_DIALECTS
from proxy.errors import RefusalError
from proxy.settings import Settings
from storage.interfaces import Store
from storage.records import Usage

__all__ = ["Auth", "Credential", "Member", "Permit"]

_NAME = r"~?\w[\w.:@+-]*"
_LISTING = re.compile(
    r"((embeddings|rerank|images|videos|audio/speech|audio/transcriptions)/)?models"
    rf"(/count|/(?!user/){_NAME}/{_NAME}(/endpoints)?)?",
    re.ASCII,
)
"""The public lists of models. `models/user` is not one: it tells of the key's owner."""


class Credential(NamedTuple):
    """What the request's secrets say by themselves, before the store is asked."""

    caller: Caller
    is_admin: bool
    token_digest: bytes | None


class Permit(NamedTuple):
    """Leave to make one call."""

    team_key: str | None = None
    """The key that takes an access token's place."""
    paid: Callable[[Usage], None] = lambda _: None
    """To be told what the call used, once that is recorded."""


_OWN_KEY = contextlib.nullcontext(Permit())


class Auth:
    """Recognises credentials, and rules on what the bearer of an access token may do."""

    def __init__(
        self, settings: Settings, store: Store, cache: Cache, health: Health, aliases: Mapping[bytes, bytes]
    ) -> None:
        self._aliases = aliases
        self._settings = settings
        self.member = Members(store.tokens, health, cache.patience).get
        self.accounts = Accounts(store.ledger, cache, self.member)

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

    def permit(
        self, member: Member | None, decision: Decision
    ) -> contextlib.AbstractAsyncContextManager[Permit]:
        """Allow a call on a cached route, which is made and recorded inside the block."""
        return _OWN_KEY if member is None else self._permit_member(member, decision)

    @contextlib.asynccontextmanager
    async def _permit_member(self, member: Member, decision: Decision) -> AsyncIterator[Permit]:
        if decision.traits.side_effects:
            raise RefusalError(403, "An access token cannot use server tools that act. Use your own API key.")
        if decision.labels.route in MEDIA_DIALECTS and not self._settings.media:
            raise _not_for_tokens()
        key = self._upstream_key()
        async with self.accounts.turn(member.token, decision.labels.model) as paid:
            yield Permit(key, paid)

    @contextlib.asynccontextmanager
    async def permit_other(self, member: Member | None, method: str, path: str) -> AsyncIterator[str | None]:
        """Allow a call that is only relayed. Gives the key that takes an access token's place."""
        if member and not (method == "GET" and _LISTING.fullmatch(path)):
            raise _not_for_tokens()
        yield self._upstream_key() if member else None

    def _upstream_key(self) -> str:
        if self._settings.upstream_key is None:
            raise RefusalError(
                403, "This proxy has no --upstream-key for access tokens. Ask its admin to set one."
            )
        return self._settings.upstream_key


def _not_for_tokens() -> RefusalError:
    return RefusalError(
        403,
        "An access token works on the cached routes and the lists of models alone, and on images, speech and "
        "transcriptions if the proxy has --media. Use your own API key.",
    )
