"""GET /ledger"""

from collections.abc import AsyncIterator
from dataclasses import replace

from aiohttp import web

from proxy.admin.request import FILTERS, AdminRequest, Route
from proxy.http.replies import break_off, json_reply
from proxy.reports.event_search import EventSearch
from proxy.reports.events import Format, Kind, event_json, event_pages, export
from storage.interfaces import StoreError
from storage.records import Filter, Outcome

_CONTENT_TYPES = {Format.CSV: "text/csv; charset=utf-8", Format.JSONL: "application/x-ndjson"}
_PARAMETERS = ("signature", "kind", "outcome", "judged", "q", "preview", "limit", "after", "order", "format")


def _selected(request: AdminRequest) -> Filter:
    outcome, judged = (request.keyword(name, list(Outcome)) for name in ("outcome", "judged"))
    return replace(
        request.filter(),
        kind=request.keyword("kind", list(Kind)),
        outcome=Outcome(outcome) if outcome else None,
        judged=(Outcome(judged),) if judged else None,
    )


async def _download(request: AdminRequest, pieces: AsyncIterator[bytes], form: Format) -> web.StreamResponse:
    first = await anext(pieces)  # A store that is down can still get its 503.
    response = web.StreamResponse(
        headers={
            "Content-Type": _CONTENT_TYPES[form],
            "Content-Disposition": f'attachment; filename="runic-ledger.{form}"',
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
    where, limit, after = _selected(request), request.limit(), request.position("after")
    newest_first = request.keyword("order", ("oldest", "newest")) == "newest"
    form = request.keyword("format", ("json", *Format)) or "json"
    store, phrase, previews = request.context.store, request.phrase(), request.flag("preview")
    search = EventSearch(store, request.readable(), phrase)
    if form != "json":
        pages = (
            search.pages(where, after=after, newest_first=newest_first)
            if phrase
            else event_pages(store.ledger, where, after=after, newest_first=newest_first)
        )
        return await _download(request, export(pages, Format(form)), Format(form))

    if phrase or previews:
        listed, cursor = await search.page(where, limit=limit, after=after, newest_first=newest_first)
        events = [event_json(event) | ({"preview": text} if previews else {}) for _, event, text in listed]
    else:
        page = await store.ledger.page(where, limit=limit + 1, after=after, newest_first=newest_first)
        cursor = page[limit - 1][0] if len(page) > limit else None
        events = [event_json(event) for _, event in page[:limit]]
    reply = {"events": events, "next": None if cursor is None else str(cursor)}
    return json_reply(reply | (search.effort.json() if phrase else {}))


ROUTES = [Route("GET", "/ledger", ledger, (*FILTERS, *_PARAMETERS))]
