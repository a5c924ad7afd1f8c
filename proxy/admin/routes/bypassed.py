"""GET /bypassed"""

from aiohttp import web

from proxy.admin.request import FILTERS, AdminRequest, Route
from proxy.http.replies import json_reply
from proxy.reports.summary import Summary
from storage.records import Grouping


async def bypassed(request: AdminRequest) -> web.Response:
    """The bad answers among the bypassed ones, which /summary counts together with the good."""
    judged = await request.context.store.ledger.judged(request.filter())
    return json_reply(Summary(dict(judged.items()), Grouping.OUTCOME).json())


ROUTES = [Route("GET", "/bypassed", bypassed, FILTERS)]
