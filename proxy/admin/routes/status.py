"""GET /healthz and /metrics"""

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from proxy.admin.visit import Route, Visit
from proxy.errors import RefusalError
from proxy.replies import json_reply


async def healthz(visit: Visit) -> web.Response:
    """200 while callers are answered: a restart for poor health would lose the queued writes."""
    service = visit.service
    if not service.health.faults:
        return json_reply({"status": "ok"})
    problems = [f"cannot {activity} the store" for activity in service.health.faults]
    if service.journal.full:
        return json_reply({"status": "refusing", "problems": problems}, status=503)
    return json_reply({"status": "degraded", "problems": problems})


async def metrics(visit: Visit) -> web.Response:
    if visit.viewer.scope is not None:
        raise RefusalError(403, "Metrics cover every caller, so they need the admin token.")
    visit.service.update_metrics()
    return web.Response(
        body=visit.service.metrics.exposition(), headers={"Content-Type": CONTENT_TYPE_LATEST}
    )


ROUTES = [Route("GET", "/healthz", healthz, needs_access=False), Route("GET", "/metrics", metrics)]
