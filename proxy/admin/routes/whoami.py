"""GET /whoami"""

from aiohttp import web

from proxy.admin.request import AdminRequest, Route
from proxy.http.replies import json_reply


async def whoami(request: AdminRequest) -> web.Response:
    """Any text passes for an API key, so nothing else tells a mistyped admin token from an idle proxy."""
    return json_reply({"scope": request.viewer.scope, "caller": request.viewer.own.name})


ROUTES = [Route("GET", "/whoami", whoami)]
