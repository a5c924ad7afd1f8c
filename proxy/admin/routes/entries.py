"""GET and DELETE /entries and /entries/{signature}: list, show and erase stored answers."""

from dataclasses import replace

from aiohttp import web

from proxy.admin.request import FILTERS, AdminRequest, Route
from proxy.errors import RefusalError
from proxy.http.replies import json_reply
from proxy.reports.entries import decision_json, entries_json
from proxy.reports.search import FIRST_PAGE, Cursor, Search, select_holding
from proxy.reports.signatures import narrowed, parse_prefix
from storage.records import Filter

_FILTERS = (*FILTERS, "before", "q")
_NARROWING = ("scope", "session", "id", "miss")
_NO_SCOPE = ""


def visible(request: AdminRequest) -> Filter:
    """Select the entries that the query asks for, among those that the viewer may see."""
    where, viewer = request.filter(), request.viewer
    if (before_ms := request.moment_ms("before")) is not None:
        where = replace(
            where, until_ms=before_ms if where.until_ms is None else min(before_ms, where.until_ms)
        )
    scope, caller = request.query.get("scope", viewer.scope), viewer.own.name or where.caller
    if viewer.scope not in (None, scope) or where.caller not in (None, caller):
        scope = _NO_SCOPE
    return replace(where, scope=scope, caller=caller)


async def named_decision(request: AdminRequest) -> Filter:
    """Select the visible entries that have the signature in the path, which may be a short one."""
    try:
        return await narrowed(request.context.store.entries, visible(request), parse_prefix(request.tail))
    except ValueError as error:
        raise RefusalError(400, f"Bad signature in the path: {error}.") from None


def _one_answer(request: AdminRequest, where: Filter) -> Filter:
    """Narrow a filter to the answer with an id, or to those that one miss paid for."""
    position, miss_id = request.position("id"), request.event_id("miss")
    return replace(
        where,
        positions=None if position is None else (position,),
        miss_ids=None if miss_id is None else (miss_id,),
    )


async def list_entries(request: AdminRequest) -> web.Response:
    page = await entries_json(
        Search(request.context.store, request.phrase()),
        _one_answer(request, visible(request)),
        request.context.settings.stale_after_s,
        limit=request.limit(),
        after=request.value("after", Cursor.parse) or FIRST_PAGE,
    )
    return json_reply(page)


async def show_decision(request: AdminRequest) -> web.Response:
    context, where = request.context, _one_answer(request, await named_decision(request))
    decision = await decision_json(context.store, where, context.settings.stale_after_s)
    if decision is None:
        raise RefusalError(404, f"You have no entry {request.tail}. GET /entries lists those that you have.")
    return json_reply(decision)


async def _delete(request: AdminRequest, where: Filter) -> web.Response:
    context, phrase = request.context, request.phrase()
    context.refusals.forget(where)
    if phrase is not None:
        where = await select_holding(context.store, where, phrase)
    return json_reply({"deleted": await context.cache.delete(where)})


async def delete_one(request: AdminRequest) -> web.Response:
    return await _delete(request, _one_answer(request, await named_decision(request)))


async def delete_many(request: AdminRequest) -> web.Response:
    if not request.flag("all") and not request.query.keys() & _FILTERS:
        raise RefusalError(
            400, f"That would delete every entry. Add a filter ({', '.join(_FILTERS)}), or all=true."
        )
    return await _delete(request, visible(request))


ROUTES = [
    Route("GET", "/entries", list_entries, (*_FILTERS, "signature", "scope", "miss", "limit", "after")),
    Route("DELETE", "/entries", delete_many, (*_FILTERS, "all")),
    Route("GET", "/entries/{signature}", show_decision, _NARROWING),
    Route("DELETE", "/entries/{signature}", delete_one, _NARROWING),
]
