"""GET /explain and /explain/{signature}"""

from aiohttp import web

from proxy.admin.request import FILTERS, AdminRequest, Route
from proxy.admin.routes.entries import visible, visible_decision
from proxy.errors import RefusalError
from proxy.explain.nearest import explain_decision
from proxy.explain.search import aside
from proxy.explain.suggestions import suggest
from proxy.http.replies import json_reply


async def one_miss(request: AdminRequest) -> web.Response:
    where = visible_decision(request)
    context = request.context
    explanation = await explain_decision(context.store.cache, where, context.refusals.recent(where))
    if explanation is None:
        raise RefusalError(
            404,
            f"You have no entry {where.signature}, and no recent 412 for it. An answer that was not stored "
            "leaves nothing to compare; /ledger?signature=… gives its outcome.",
        )
    return json_reply(await aside(explanation.json))


async def all_misses(request: AdminRequest) -> web.Response:
    return json_reply((await suggest(request.context.store.cache, visible(request))).json())


ROUTES = [
    Route("GET", "/explain", all_misses, FILTERS),
    Route("GET", "/explain/{signature}", one_miss, ("scope",)),
]
