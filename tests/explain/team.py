"""A proxy with an admin and a team of two."""

from proxy.decision.scope import token_digest
from storage.records import AccessToken

ADMIN, AL, BO = "admin-secret", "runic_al", "runic_bo"


async def team_proxy(start_proxy, **settings):
    proxy = await start_proxy(admin_token=ADMIN, upstream_key="sk-team", **settings)
    for token in (AL, BO):
        await proxy.service.store.tokens.add(AccessToken(token_digest(token.encode()), token[-2:], "acme", 0))
    return proxy
