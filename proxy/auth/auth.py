"""Identifies a caller by its credentials, and decides whether it may spend."""

import hmac
import re
from collections.abc import Mapping

from msgspec import Struct

from proxy.auth.members import Members
from proxy.cache.cache import Cache
from proxy.decision.decision import Decision
from proxy.decision.scope import ACCESS_TOKEN_PREFIX, ADMIN, Caller, key_scope, named_scope, token_digest
from proxy.dialects import MEDIA_DIALECTS
from proxy.errors import RefusalError
from proxy.settings import Settings
from proxy.upstreams import Upstream
from storage.interfaces import Store

_NAME = r"~?\w[\w.:@+-]*"
_LISTING = re.compile(
    r"((embeddings|rerank|images|videos|audio/speech|audio/transcriptions)/)?models"
    rf"(/count|/(?!user/){_NAME}/{_NAME}(/endpoints)?)?|model/{_NAME}/{_NAME}|providers",
    re.ASCII,
)
"""The public lists of models and providers. `models/user` is not one: it tells of the key's owner."""
_COUNTING = re.compile(r"messages/count_tokens|responses/input_tokens|models/[\w.-]+:countTokens")


class Credential(Struct, frozen=True):
    """What the request's secrets say by themselves, before the store is asked."""

    caller: Caller
    is_admin: bool
    token_digest: bytes | None


class Auth:
    """Recognises credentials, and rules on what the bearer of an access token may do."""

    def __init__(
        self, settings: Settings, store: Store, cache: Cache, aliases: Mapping[bytes, bytes | str]
    ) -> None:
        self._aliases = aliases
        self._settings = settings
        members = Members(store, cache)
        self.member, self.account_of = members.get, members.account_of

    def classify_secrets(self, secrets: tuple[bytes, ...]) -> Credential:
        meant = dict.fromkeys(filter(None, (self._aliases.get(secret, secret) for secret in secrets)))
        secrets = tuple(each for each in meant if isinstance(each, bytes))
        own_scope = str(next(iter(meant))) if meant and not secrets else key_scope(secrets)
        admin_token, shared = self._settings.admin_token, self._settings.scope
        is_admin = admin_token is not None and any(
            hmac.compare_digest(s, admin_token.encode()) for s in secrets
        )
        token = next((secret for secret in secrets if secret.startswith(ACCESS_TOKEN_PREFIX)), None)
        scope = named_scope(shared) if shared else ADMIN if is_admin else own_scope
        return Credential(Caller(scope), is_admin, token_digest(token) if token and not is_admin else None)

    def team_key(self, upstream: Upstream, decision: Decision) -> str:
        """Return the key that takes an access token's place in a call, or refuse the call."""
        if decision.traits.side_effects:
            raise RefusalError(403, "An access token cannot use server tools that act. Use your own API key.")
        if decision.labels.route in MEDIA_DIALECTS and not self._settings.media:
            raise _route_refusal()
        if upstream.team_key is None:
            raise RefusalError(
                403,
                f"This proxy has no --upstream-key for the {upstream.name} upstream. Ask its admin.",
            )
        return upstream.team_key


def check_member_route(method: str, path: str) -> None:
    """Refuse an access token on a route that is not cached, unless the route is free and public."""
    path = re.sub(r"^v1(beta)?/", "", path)
    if not (_LISTING.fullmatch(path) if method == "GET" else method == "POST" and _COUNTING.fullmatch(path)):
        raise _route_refusal()


def _route_refusal() -> RefusalError:
    return RefusalError(
        403,
        "An access token works on the cached routes, count_tokens and the lists of models and providers, "
        "and on images, speech and transcriptions if the proxy has --media. Use your own API key.",
    )
