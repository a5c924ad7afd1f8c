"""GET /whoami"""

from aiohttp import web

from proxy.admin.request import AdminRequest, Route
from proxy.auth.budgets import counted_against, window_of
from proxy.http.replies import json_reply
from proxy.util.units import usd


async def _budget(request: AdminRequest) -> dict[str, object] | None:
    token = request.viewer.token
    if token is None or token.budget is None:
        return None
    spent = (await request.context.auth.account_of(token).spent(counted_against(token)))[0].nano_usd
    return {
        "limitUsd": usd(token.budget.nano_usd),
        "spentUsd": usd(spent),
        "remainingUsd": usd(max(0, token.budget.nano_usd - spent)),
        "window": window_of(token.budget),
    }


async def whoami(request: AdminRequest) -> web.Response:
    """Say what a credential opens. Any text passes for an API key, a mistyped admin token too."""
    viewer = request.viewer
    return json_reply(
        {
            "scope": viewer.scope,
            "caller": viewer.own.name,
            "signedIn": viewer.trusted or viewer.scope is not None,
            "budget": await _budget(request),
        }
    )


ROUTES = [Route("GET", "/whoami", whoami)]
