"""GET and DELETE /entries and /entries/{signature}"""

from dataclasses import replace

from aiohttp import web

from proxy.admin.request import FILTERS, AdminRequest, Route
from proxy.decision.signature import parse_signature
from proxy.errors import RefusalError
from proxy.http.replies import json_reply
from proxy.reports.entries import decision_json, entries_json
from storage.records import Filter

_FILTERS = (*FILTERS, "before")
_NO_SCOPE = ""


def visible(request: AdminRequest) -> Filter:
    """The entries that the query selects, among those that the viewer may see."""
    where, viewer = request.filter(), request.viewer
    if (before_ms := request.moment_ms("before")) is not None:
        where = replace(
            where, until_ms=before_ms if where.until_ms is None else min(before_ms, where.until_ms)
        )
    scope, caller = request.query.get("scope", viewer.scope), viewer.own.name or where.caller
    if viewer.scope not in (None, scope) or where.caller not in (None, caller):
        scope = _NO_SCOPE
    return replace(where, scope=scope, caller=caller)


def visible_decision(request: AdminRequest) -> Filter:
    try:
        return replace(visible(request), signature=parse_signature(request.tail))
    except ValueError as error:
        raise RefusalError(400, f"Bad signature in the path: {error}.") from None


async def listing(request: AdminRequest) -> web.Response:
    context, where, limit, after = request.context, visible(request), request.limit(), request.cursor()
    return json_reply(
        await entries_json(context.store, where, context.settings.stale_after_s, limit=limit, after=after)
    )


async def show(request: AdminRequest) -> web.Response:
    context, where = request.context, visible_decision(request)
    decision = await decision_json(context.store, where, context.settings.stale_after_s)
    if decision is None:
        raise RefusalError(
            404, f"You have no entry {where.signature}. GET /entries lists those that you have."
        )
    return json_reply(decision)


async def _delete(request: AdminRequest, where: Filter) -> web.Response:
    request.context.refusals.forget(where)
    return json_reply({"deleted": await request.context.cache.delete(where)})


async def delete_one(request: AdminRequest) -> web.Response:
    return await _delete(request, visible_decision(request))


async def delete_many(request: AdminRequest) -> web.Response:
    if request.keyword("all", ("true", "false")) != "true" and not request.query.keys() & _FILTERS:
        raise RefusalError(
            400, f"That would delete every entry. Add a filter ({', '.join(_FILTERS)}), or all=true."
        )
    return await _delete(request, visible(request))


ROUTES = [
    Route("GET", "/entries", listing, (*_FILTERS, "limit", "after")),
    Route("DELETE", "/entries", delete_many, (*_FILTERS, "all")),
    Route("GET", "/entries/{signature}", show, ("scope",)),
    Route("DELETE", "/entries/{signature}", delete_one, ("scope",)),
]
