"""Routes that list, export and add up the ledger's events, and count the failures that it lacks."""

from collections.abc import AsyncIterator
from dataclasses import replace
from functools import partial

import orjson
from aiohttp import web

from proxy.admin.access import Shows
from proxy.admin.parameters import FILTERS, choice, integer
from proxy.admin.request import AdminRequest
from proxy.admin.router import route
from proxy.errors import RefusalError
from proxy.http.replies import break_off
from proxy.reports.events import Format, LedgerReader, View
from proxy.reports.search import Cursor, Search
from proxy.reports.summary import GROUP_BYTES, REPORT_GROUPINGS, Summary, period_name, report_csv
from proxy.util.offload import offload_if_large
from storage.interfaces import StoreError
from storage.records import BAD_OUTCOMES, Grouping

_CONTENT_TYPES = {"csv": "text/csv; charset=utf-8", "jsonl": "application/x-ndjson"}
_SELECTORS = ("signature", "kind", "outcome", "judged", "q")


def _file_headers(name: str) -> dict[str, str]:
    return {
        "Content-Type": _CONTENT_TYPES[name.rpartition(".")[2]],
        "Content-Disposition": f'attachment; filename="{name}"',
        "Cache-Control": "no-store",
    }


async def _stream_file(http: web.BaseRequest, name: str, pieces: AsyncIterator[bytes]) -> web.StreamResponse:
    first = await anext(pieces)  # A store that is down can still get its 503.
    response = web.StreamResponse(headers=_file_headers(name))
    await response.prepare(http)
    if http.method != "HEAD":
        try:
            await response.write(first)
            async for piece in pieces:
                await response.write(piece)
        except StoreError:
            break_off(http)
    return response


@route(
    "GET /ledger",
    "EventPage",
    (*FILTERS, *_SELECTORS, "view", "preview", "limit", "after", "order", "format"),
    files={"text/csv": "A heading row, then one Event a row.", "application/x-ndjson": "One Event a line."},
)
async def list_events(request: AdminRequest) -> object:
    """List or export the ledger's events."""
    values = request.values
    limit, after, order, form, view = (values[name] for name in ("limit", "after", "order", "format", "view"))
    judged = values["judged"] and (values["judged"],)
    where = replace(request.filter(), kind=values["kind"], outcome=values["outcome"], judged=judged)
    search = Search(request.context.store, values["q"])
    reader = LedgerReader(search, request.readable(), view, values["preview"] and form == "json")
    if isinstance(form, Format):
        pieces = reader.export(where, form, after=after.position, newest_first=order != "oldest")
        name = f"runic-calls-{period_name(where)}" if view is View.CALLS else "runic-ledger"
        return await _stream_file(request.http, f"{name}.{form}", pieces)

    cursor: Cursor | int | None
    if order == "answers":
        rows, cursor = await search.answers_first(partial(reader.page, where), limit, after)
    else:
        rows, cursor = await reader.page(where, limit, after.position, newest_first=order == "newest")
    return {"events": list(map(reader.row_json, rows)), **search.page_json(cursor)}


@route(
    "GET /summary",
    "Summary",
    (*FILTERS, "by", "sort", "limit", "format"),
    own={
        "limit": integer("At most so many groups.", 1, 10**9),
        "format": choice(("json", "csv"), "`csv` has the groups alone, if any.", first_is_default=True),
    },
    files={"text/csv": "A heading row, then one Group a row."},
    shows=Shows.FIGURES,
)
async def get_summary(request: AdminRequest) -> object:
    """Add up what was spent and saved."""
    by, sort, limit = (request.values[name] for name in ("by", "sort", "limit"))
    if (sort or limit) and not by:
        raise RefusalError(400, "The query parameters sort and limit choose among groups. Add by.")
    summary = Summary(await request.context.store.ledger.totals(request.filter(), by), by, sort, limit)
    size = len(summary.grouped) * GROUP_BYTES
    if request.values["format"] == "csv":
        text = await offload_if_large(size, summary.csv)
        return web.Response(body=text, headers=_file_headers("runic-summary.csv"))
    return orjson.Fragment(await offload_if_large(size, lambda: orjson.dumps(summary.json())))


@route("GET /report", query=(*FILTERS, "by"), files={"text/csv": "A row of totals, then one group a row."})
async def get_report(request: AdminRequest) -> object:
    """Download the totals and their breakdowns as one spreadsheet, or with `by` only that breakdown."""
    by = request.values["by"]
    name, text = await report_csv(request.context.store, request.filter(), [by] if by else REPORT_GROUPINGS)
    return web.Response(body=text, headers=_file_headers(name.replace("report", f"by-{by}") if by else name))


@route("GET /bypassed", "Summary", FILTERS)
async def get_bypassed(request: AdminRequest) -> object:
    """Add up the bad answers among the bypassed ones, by `judged`. /summary counts them with the good."""
    ledger, where = request.context.store.ledger, request.filter()
    each = {outcome: await ledger.totals(replace(where, judged=[outcome])) for outcome in BAD_OUTCOMES}
    return Summary({key: found[None] for key, found in each.items() if found}, Grouping.OUTCOME).json()


@route("GET /failures", "Failures", FILTERS)
async def list_failures(request: AdminRequest) -> object:
    """Count this process's calls that ended in an error status."""
    return request.context.failures.json(request.filter(), request.viewer.own.name)
