"""GET /healthz and /metrics, for monitoring."""

from aiohttp import web

from proxy.admin.request import AdminRequest, Route
from proxy.errors import RefusalError
from proxy.http.replies import json_reply


async def healthz(request: AdminRequest) -> web.Response:
    """Answer 200 as long as callers are served, even with a failing store: a restart would not help."""
    context = request.context
    if not context.cache.health.faults:
        return json_reply({"status": "ok"})
    problems = [f"cannot {activity} the store" for activity in context.cache.health.faults]
    if context.cache.full:
        return json_reply({"status": "refusing", "problems": problems}, status=503)
    return json_reply({"status": "degraded", "problems": problems})


async def metrics(request: AdminRequest) -> web.Response:
    if request.viewer.scope is not None:
        raise RefusalError(403, "Metrics cover every caller, so they need the admin token.")
    body, content_type = request.context.metrics.exposition()
    return web.Response(body=body, headers={"Content-Type": content_type})


ROUTES = [Route("GET", "/healthz", healthz, needs_access=False), Route("GET", "/metrics", metrics)]
