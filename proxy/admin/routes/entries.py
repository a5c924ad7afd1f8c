"""Routes that list, show and erase stored answers, and explain why requests missed them."""

from dataclasses import replace

from proxy.admin.parameters import FILTERS
from proxy.admin.request import AdminRequest
from proxy.admin.router import route
from proxy.errors import RefusalError
from proxy.explain.wording import explanation_json
from proxy.reports.entries import decision_json, entries_json
from proxy.reports.search import Search, select_by_phrase
from proxy.reports.signatures import resolve_prefix
from proxy.util.offload import on_explain_thread
from storage.records import Filter

_FILTERS = (*FILTERS, "before", "q")
_NARROWING = ("scope", "session", "id", "miss")
_NO_SCOPE = ""


def _select_visible(request: AdminRequest) -> Filter:
    """Select the entries that the query asks for, among those that the viewer may see."""
    where, viewer = request.filter(), request.viewer
    ends = [end for end in (where.until_ms, request.values.get("before")) if end is not None]
    scope, caller = request.values.get("scope") or viewer.scope, viewer.own.name or where.caller
    if viewer.scope not in (None, scope) or where.caller not in (None, caller):
        scope = _NO_SCOPE
    return replace(where, scope=scope, caller=caller, until_ms=min(ends, default=None))


async def _select_decision(request: AdminRequest) -> Filter:
    """Select the visible entries that have the signature in the path, which may be a short one."""
    entries, prefix = request.context.store.entries, request.values["signature"]
    try:
        return await resolve_prefix(entries, _select_visible(request), prefix)
    except ValueError as error:
        raise RefusalError(400, f"Bad signature in the path: {error}.") from None


def _select_answer(request: AdminRequest, where: Filter) -> Filter:
    """Narrow a filter to the answer with an id, or to those that one miss paid for."""
    position, miss = request.values.get("id"), request.values.get("miss")
    return replace(where, positions=None if position is None else (position,), miss_ids=miss and (miss,))


async def _delete(request: AdminRequest, where: Filter) -> object:
    context = request.context
    context.refusals.forget(where)
    if phrase := request.values.get("q"):
        where = await select_by_phrase(context.store, where, phrase)
    return {"deleted": await context.cache.delete(where)}


@route("GET /entries", "EntryPage", (*_FILTERS, "signature", "scope", "miss", "limit", "after"))
async def list_entries(request: AdminRequest) -> object:
    """List the stored answers."""
    context, values = request.context, request.values
    search, where = Search(context.store, values["q"]), _select_answer(request, _select_visible(request))
    stale_after_s = context.settings.stale_after_s
    return await entries_json(search, where, stale_after_s, limit=values["limit"], after=values["after"])


@route("DELETE /entries", "Deleted", (*_FILTERS, "all"))
async def delete_entries(request: AdminRequest) -> object:
    """Delete the answers that match."""
    if not request.values["all"] and all(request.values[name] is None for name in _FILTERS):
        raise RefusalError(
            400, f"That would delete every entry. Add a filter ({', '.join(_FILTERS)}), or all=true."
        )
    return await _delete(request, _select_visible(request))


@route("GET /entries/{signature}", "Decision", _NARROWING)
async def get_decision(request: AdminRequest) -> object:
    """Show a decision with its params and answers."""
    context, where = request.context, _select_answer(request, await _select_decision(request))
    if decision := await decision_json(context.store, where, context.settings.stale_after_s):
        return decision
    prefix = request.values["signature"]
    raise RefusalError(404, f"You have no entry {prefix}. GET /entries lists those that you have.")


@route("DELETE /entries/{signature}", "Deleted", _NARROWING)
async def delete_decision(request: AdminRequest) -> object:
    """Delete a decision's answers."""
    return await _delete(request, _select_answer(request, await _select_decision(request)))


@route("GET /explain", "Suggestions", FILTERS)
async def list_suggestions(request: AdminRequest) -> object:
    """Find the rules that would turn misses into hits."""
    return (await request.context.refusals.explainer.advice(_select_visible(request))).json()


@route("GET /explain/{signature}", "Explanation", ("scope", "miss"))
async def explain_miss(request: AdminRequest) -> object:
    """Compare a decision with the nearest earlier entry."""
    where, refusals = await _select_decision(request), request.context.refusals
    prefix, miss_id = request.values["signature"], request.values["miss"]
    if miss_id:
        explanation = await refusals.explainer.miss(where, miss_id)
        absent = f"You have no miss {miss_id.hex()} of {prefix}."
    else:
        explanation = await refusals.explainer.latest_miss(where, refusals.recent(where))
        absent = (
            f"You have no entry {prefix}, and no recent 412 for it. An answer that was not stored "
            "leaves nothing to compare; /ledger?signature=… gives its outcome."
        )
    if explanation is None:
        raise RefusalError(404, absent)
    return await on_explain_thread(explanation_json, explanation)
