"""GET /summary, /report, /bypassed and /failures: the routes that add things up."""

from dataclasses import replace

import orjson
from aiohttp import web

from proxy.admin.request import FILTERS, AdminRequest, Route, parse_whole
from proxy.errors import RefusalError
from proxy.http.replies import json_reply
from proxy.reports.summary import GROUP_BYTES, REPORT_GROUPINGS, Summary, parse_field, report_csv
from proxy.util.offload import offload_if_large
from storage.records import BAD_OUTCOMES, Grouping


def _csv_reply(name: str, text: bytes) -> web.Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return web.Response(body=text, content_type="text/csv", charset="utf-8", headers=headers)


def _grouping(request: AdminRequest) -> Grouping | None:
    word = request.keyword("by", list(Grouping))
    return Grouping(word) if word else None


def _serialize(totals: Summary) -> orjson.Fragment:
    return orjson.Fragment(orjson.dumps(totals.json()))


async def summary(request: AdminRequest) -> web.Response:
    by, form = _grouping(request), request.keyword("format", ("json", "csv"))
    sort = request.value("sort", parse_field)
    limit = request.value("limit", lambda text: parse_whole(text, 1, 10**9))
    if (sort or limit) and not by:
        raise RefusalError(400, "The query parameters sort and limit choose among groups. Add by.")
    totals = Summary(await request.context.store.ledger.totals(request.filter(), by), by, sort, limit)
    size = len(totals.grouped) * GROUP_BYTES
    if form == "csv":
        return _csv_reply("runic-summary.csv", await offload_if_large(size, totals.csv))
    return json_reply(await offload_if_large(size, _serialize, totals))


async def report(request: AdminRequest) -> web.Response:
    by = _grouping(request)
    name, text = await report_csv(request.context.store, request.filter(), [by] if by else REPORT_GROUPINGS)
    return _csv_reply(name.replace("report", f"by-{by}") if by else name, text)


async def bypassed(request: AdminRequest) -> web.Response:
    """Total the bad answers among the bypassed ones, which /summary counts together with the good."""
    ledger, where = request.context.store.ledger, request.filter()
    each = {outcome: await ledger.totals(replace(where, judged=[outcome])) for outcome in BAD_OUTCOMES}
    return json_reply(
        Summary({o: found[None] for o, found in each.items() if found}, Grouping.OUTCOME).json()
    )


async def failures(request: AdminRequest) -> web.Response:
    return json_reply(request.context.failures.json(request.filter(), request.viewer.own.name))


ROUTES = [
    Route("GET", "/summary", summary, (*FILTERS, "by", "sort", "limit", "format")),
    Route("GET", "/report", report, (*FILTERS, "by")),
    Route("GET", "/bypassed", bypassed, FILTERS),
    Route("GET", "/failures", failures, FILTERS),
]
