"""GET /failures"""

from aiohttp import web

from proxy.admin.request import AdminRequest, Route
from proxy.http.replies import json_reply


async def failures(request: AdminRequest) -> web.Response:
    return json_reply({"failures": request.context.failures.newest(request.viewer.scope)})


ROUTES = [Route("GET", "/failures", failures)]
