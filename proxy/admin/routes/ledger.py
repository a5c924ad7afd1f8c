"""GET /ledger: lists, searches and exports the ledger."""

from collections.abc import AsyncIterator
from dataclasses import replace
from functools import partial

from aiohttp import web

from proxy.admin.request import FILTERS, AdminRequest, Route
from proxy.http.replies import break_off, json_reply
from proxy.reports.events import Format, Kind, LedgerReader, View
from proxy.reports.search import FIRST_PAGE, Cursor, Search
from proxy.reports.summary import period_name
from storage.interfaces import StoreError
from storage.records import Filter, Outcome

_CONTENT_TYPES = {Format.CSV: "text/csv; charset=utf-8", Format.JSONL: "application/x-ndjson"}
_SELECTORS = ("signature", "kind", "outcome", "judged", "q")
_OPTIONS = ("view", "preview", "limit", "after", "order", "format")


def _event_filter(request: AdminRequest) -> Filter:
    outcome, judged = (request.keyword(name, list(Outcome)) for name in ("outcome", "judged"))
    return replace(
        request.filter(),
        kind=request.keyword("kind", list(Kind)),
        outcome=Outcome(outcome) if outcome else None,
        judged=(Outcome(judged),) if judged else None,
    )


async def _download(
    request: AdminRequest, pieces: AsyncIterator[bytes], name: str, form: Format
) -> web.StreamResponse:
    first = await anext(pieces)  # A store that is down can still get its 503.
    response = web.StreamResponse(
        headers={
            "Content-Type": _CONTENT_TYPES[form],
            "Content-Disposition": f'attachment; filename="{name}.{form}"',
            "Cache-Control": "no-store",
        }
    )
    await response.prepare(request.http)
    if request.http.method != "HEAD":
        try:
            await response.write(first)
            async for piece in pieces:
                await response.write(piece)
        except StoreError:
            break_off(request.http)
    return response


async def ledger(request: AdminRequest) -> web.StreamResponse:
    where, limit = _event_filter(request), request.limit()
    after = request.value("after", Cursor.parse) or FIRST_PAGE
    order = request.keyword("order", ("oldest", "newest", "answers")) or "oldest"
    form = request.keyword("format", ("json", *Format)) or "json"
    view = View(request.keyword("view", list(View)) or View.EVENTS)
    search = Search(request.context.store, request.phrase())
    reader = LedgerReader(search, request.readable(), view, request.flag("preview") and form == "json")
    if form != "json":
        pieces = reader.export(where, Format(form), after=after.position, newest_first=order != "oldest")
        name = f"runic-calls-{period_name(where)}" if view is View.CALLS else "runic-ledger"
        return await _download(request, pieces, name, Format(form))

    cursor: Cursor | int | None
    if order == "answers":
        rows, cursor = await search.answers_first(partial(reader.page, where), limit, after)
    else:
        rows, cursor = await reader.page(where, limit, after.position, newest_first=order == "newest")
    reply = {"events": list(map(reader.row_json, rows)), "next": None if cursor is None else str(cursor)}
    return json_reply(reply | search.progress_json())


ROUTES = [Route("GET", "/ledger", ledger, (*FILTERS, *_SELECTORS, *_OPTIONS))]
