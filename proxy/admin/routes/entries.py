"""GET and DELETE /entries and /entries/{signature}"""

from dataclasses import replace

from aiohttp import web

from proxy.admin.visit import FILTERS, Route, Visit
from proxy.decision.signature import parse_signature
from proxy.errors import RefusalError
from proxy.replies import json_reply
from proxy.reports.entries import decision_json, entries_json
from storage.records import Entry, Filter

_FILTERS = (*FILTERS, "before")
_NO_SCOPE = ""


def visible(visit: Visit) -> Filter:
    """The entries that the query selects, among those that the viewer may see."""
    where, viewer = visit.filter(), visit.viewer
    if (before_ms := visit.moment_ms("before")) is not None:
        where = replace(
            where, until_ms=before_ms if where.until_ms is None else min(before_ms, where.until_ms)
        )
    scope, caller = visit.query.get("scope", viewer.scope), viewer.own.name or where.caller
    if viewer.scope not in (None, scope) or where.caller not in (None, caller):
        scope = _NO_SCOPE
    return replace(where, scope=scope, caller=caller)


def visible_decision(visit: Visit) -> Filter:
    try:
        return replace(visible(visit), signature=parse_signature(visit.tail))
    except ValueError as error:
        raise RefusalError(400, f"Bad signature in the path: {error}.") from None


def unanswered(visit: Visit, where: Filter) -> list[Entry]:
    """The matching requests that this process lately refused with a 412."""
    return [
        entry
        for entry in visit.service.unanswered.values()
        if where.matches(entry.labels, entry.signature, entry.created_ms)
    ]


async def listing(visit: Visit) -> web.Response:
    service, where, limit, after = visit.service, visible(visit), visit.limit(), visit.cursor()
    return json_reply(
        await entries_json(service.store, where, service.settings.stale_after_s, limit=limit, after=after)
    )


async def show(visit: Visit) -> web.Response:
    service, where = visit.service, visible_decision(visit)
    decision = await decision_json(service.store, where, service.settings.stale_after_s)
    if decision is None:
        raise RefusalError(
            404, f"You have no entry {where.signature}. GET /entries lists those that you have."
        )
    return json_reply(decision)


async def _delete(visit: Visit, where: Filter) -> web.Response:
    service = visit.service
    for entry in unanswered(visit, where):
        service.unanswered.drop((entry.labels.scope, entry.signature))
    try:
        return json_reply({"deleted": await service.store.cache.delete(where)})
    finally:
        await service.shelf.catch_up()  # A delete that failed may have got part of the way.


async def delete_one(visit: Visit) -> web.Response:
    return await _delete(visit, visible_decision(visit))


async def delete_many(visit: Visit) -> web.Response:
    if visit.keyword("all", ("true", "false")) != "true" and not visit.query.keys() & _FILTERS:
        raise RefusalError(
            400, f"That would delete every entry. Add a filter ({', '.join(_FILTERS)}), or all=true."
        )
    return await _delete(visit, visible(visit))


ROUTES = [
    Route("GET", "/entries", listing, (*_FILTERS, "limit", "after")),
    Route("DELETE", "/entries", delete_many, (*_FILTERS, "all")),
    Route("GET", "/entries/{signature}", show, ("scope",)),
    Route("DELETE", "/entries/{signature}", delete_one, ("scope",)),
]
