"""Routes that tell of the server itself: its health, metrics and API, and what a credential opens."""

from aiohttp import web

from proxy.admin.access import Shows
from proxy.admin.openapi import describe_api
from proxy.admin.request import AdminRequest
from proxy.admin.router import route
from proxy.auth.budgets import budget_filter, window_of
from proxy.errors import RefusalError
from proxy.http.replies import json_reply
from proxy.util.units import usd


@route("GET /healthz", "Health", shows=Shows.NOTHING)
async def get_health(request: AdminRequest) -> object:
    """Answer 200 as long as callers are served, even with a failing store: a restart would not help."""
    problems = [f"cannot {activity} the store" for activity in request.context.cache.health.faults]
    if problems and request.context.cache.full:
        return json_reply({"status": "refusing", "problems": problems}, status=503)
    return {"status": "degraded", "problems": problems} if problems else {"status": "ok"}


@route("GET /metrics", files={"text/plain": ""}, shows=Shows.FIGURES)
async def get_metrics(request: AdminRequest) -> object:
    """Give the Prometheus metrics of all callers."""
    if request.viewer.scope is not None:
        raise RefusalError(403, "Metrics cover every caller, so they need the admin token.")
    body, content_type = request.context.metrics.exposition()
    return web.Response(body=body, headers={"Content-Type": content_type})


@route("GET /openapi.json", "Description", shows=Shows.NOTHING)
async def get_description(request: AdminRequest) -> object:
    """Describe Runic's own routes."""
    return describe_api()


@route("GET /whoami", "Viewer", shows=Shows.FIGURES)
async def get_viewer(request: AdminRequest) -> object:
    """Give this credential's name, scope and budget. Any text passes for an API key, even a typo."""
    (scope, own, trusted, token), budget = request.viewer, None
    if token and token.budget:
        account = request.context.auth.account_of(token)
        spent = (await account.spent_bounds(budget_filter(token)))[0].nano_usd
        budget = {
            "limitUsd": usd(token.budget.nano_usd),
            "spentUsd": usd(spent),
            "remainingUsd": usd(max(0, token.budget.nano_usd - spent)),
            "window": window_of(token.budget),
        }
    return {"scope": scope, "caller": own.name, "signedIn": trusted or scope is not None, "budget": budget}
