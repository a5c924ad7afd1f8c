"""GET /openapi.json"""

from aiohttp import web

from proxy.admin.visit import Route, Visit
from proxy.replies import json_reply


async def openapi(visit: Visit) -> web.Response:
    from proxy.admin.openapi.document import document  # Few ever ask, so a start does not pay for it.

    return json_reply(document())


ROUTES = [Route("GET", "/openapi.json", openapi, needs_access=False)]
