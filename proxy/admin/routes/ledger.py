"""GET /ledger"""

from aiohttp import web

from proxy.admin.request import FILTERS, AdminRequest, Route
from proxy.http.replies import break_off, json_reply
from proxy.reports.events import Format, event_json, export
from storage.interfaces import StoreError

_CONTENT_TYPES = {Format.CSV: "text/csv; charset=utf-8", Format.JSONL: "application/x-ndjson"}


async def ledger(request: AdminRequest) -> web.StreamResponse:
    where, limit, after = request.filter(), request.limit(), request.cursor()
    newest_first = request.keyword("order", ("oldest", "newest")) == "newest"
    form = request.keyword("format", ("json", *Format)) or "json"
    log = request.context.store.ledger
    if form == "json":
        page = await log.page(where, limit=limit + 1, after=after, newest_first=newest_first)
        cursor = str(page[limit - 1][0]) if len(page) > limit else None
        return json_reply({"events": [event_json(event) for _, event in page[:limit]], "next": cursor})

    pieces = export(log, where, Format(form), after=after, newest_first=newest_first)
    first = await anext(pieces)  # A store that is down can still get its 503.
    response = web.StreamResponse(
        headers={
            "Content-Type": _CONTENT_TYPES[Format(form)],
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


ROUTES = [Route("GET", "/ledger", ledger, (*FILTERS, "signature", "limit", "after", "order", "format"))]
