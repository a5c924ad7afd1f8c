"""GET /summary"""

import orjson
from aiohttp import web

from proxy.admin.request import FILTERS, AdminRequest, Route, parse_whole
from proxy.errors import RefusalError
from proxy.http.replies import json_reply
from proxy.reports.summary import Summary, parse_field
from proxy.util.offload import offload_if_large
from storage.records import Grouping

GROUP_BYTES = 400
_AS_FILE = {"Content-Disposition": 'attachment; filename="runic-summary.csv"', "Cache-Control": "no-store"}


def _written(report: Summary) -> orjson.Fragment:
    return orjson.Fragment(orjson.dumps(report.json()))


async def summary(request: AdminRequest) -> web.Response:
    word, form = request.keyword("by", list(Grouping)), request.keyword("format", ("json", "csv"))
    by = Grouping(word) if word else None
    sort = request.value("sort", parse_field)
    limit = request.value("limit", lambda text: parse_whole(text, 1, 10**9))
    if (sort or limit) and not by:
        raise RefusalError(400, "The query parameters sort and limit choose among groups. Add by.")
    report = Summary(await request.context.store.ledger.totals(request.filter(), by), by, sort, limit)
    size = len(report.grouped) * GROUP_BYTES
    if form == "csv":
        text = await offload_if_large(size, report.csv)
        return web.Response(body=text, content_type="text/csv", charset="utf-8", headers=_AS_FILE)
    return json_reply(await offload_if_large(size, _written, report))


ROUTES = [Route("GET", "/summary", summary, (*FILTERS, "by", "sort", "limit", "format"))]
