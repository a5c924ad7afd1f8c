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
from proxy.upstreams import Upstream
from storage.interfaces import Store
from storage.records import Usage

__all__ = ["Auth", "Credential", "Member", "Permit", "check_member_route"]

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
        self, member: Member | None, upstream: Upstream, decision: Decision | None
    ) -> contextlib.AbstractAsyncContextManager[Permit]:
        """Allow one call, which is made and booked inside the block. A free call has no decision."""
        return _OWN_KEY if member is None else self._permit_member(member, upstream, decision)

    @contextlib.asynccontextmanager
    async def _permit_member(
        self, member: Member, upstream: Upstream, decision: Decision | None
    ) -> AsyncIterator[Permit]:
        if decision and decision.traits.side_effects:
            raise RefusalError(403, "An access token cannot use server tools that act. Use your own API key.")
        if decision and decision.labels.route in MEDIA_DIALECTS and not self._settings.media:
            raise _not_for_tokens()
        if upstream.team_key is None:
            raise RefusalError(
                403, "This proxy has no --upstream-key for access tokens. Ask its admin to set one."
            )
        if decision is None:
            yield Permit(upstream.team_key)
        else:
            async with self.accounts.turn(member.token, decision.labels.model) as paid:
                yield Permit(upstream.team_key, paid)


def check_member_route(method: str, path: str) -> None:
    """Refuse an access token on a route that is not cached, unless the route is free and public."""
    if not (method == "GET" and _LISTING.fullmatch(path)):
        raise _not_for_tokens()


def _not_for_tokens() -> RefusalError:
    return RefusalError(
        403,
        "An access token works on the cached routes and the lists of models alone, and on images, speech and "
        "transcriptions if the proxy has --media. Use your own API key.",
    )
