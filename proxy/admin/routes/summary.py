"""GET /summary"""

from aiohttp import web

from proxy.admin.visit import FILTERS, Route, Visit
from proxy.replies import json_reply
from proxy.reports.summary import summary_json
from storage.records import Grouping


async def summary(visit: Visit) -> web.Response:
    word = visit.keyword("by", list(Grouping))
    by = Grouping(word) if word else None
    return json_reply(summary_json(await visit.service.store.ledger.totals(visit.filter(), by), by))


ROUTES = [Route("GET", "/summary", summary, (*FILTERS, "by"))]
