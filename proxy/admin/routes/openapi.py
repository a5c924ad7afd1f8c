"""GET /openapi.json"""

from aiohttp import web

from proxy.admin.request import AdminRequest, Route
from proxy.http.replies import json_reply


async def openapi(request: AdminRequest) -> web.Response:
    from proxy.admin.openapi.document import document  # Few ever ask, so a start does not pay for it.

    return json_reply(document())


ROUTES = [Route("GET", "/openapi.json", openapi, needs_access=False)]
