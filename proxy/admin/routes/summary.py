"""GET /summary"""

from aiohttp import web

from proxy.admin.request import FILTERS, AdminRequest, Route
from proxy.http.replies import json_reply
from proxy.reports.summary import summary_json
from storage.records import Grouping


async def summary(request: AdminRequest) -> web.Response:
    word = request.keyword("by", list(Grouping))
    by = Grouping(word) if word else None
    return json_reply(summary_json(await request.context.store.ledger.totals(request.filter(), by), by))


ROUTES = [Route("GET", "/summary", summary, (*FILTERS, "by"))]
