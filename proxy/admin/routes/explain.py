"""GET /explain and /explain/{signature}"""

from aiohttp import web

from proxy.admin.routes.entries import unanswered, visible, visible_decision
from proxy.admin.visit import FILTERS, Route, Visit
from proxy.errors import RefusalError
from proxy.explain.nearest import explain_decision
from proxy.explain.search import aside
from proxy.explain.suggestions import suggest
from proxy.replies import json_reply


async def one_miss(visit: Visit) -> web.Response:
    where = visible_decision(visit)
    explanation = await explain_decision(visit.service.store.cache, where, unanswered(visit, where))
    if explanation is None:
        raise RefusalError(
            404,
            f"You have no entry {where.signature}, and no recent 412 for it. An answer that was not stored "
            "leaves nothing to compare; /ledger?signature=… gives its outcome.",
        )
    return json_reply(await aside(explanation.json))


async def all_misses(visit: Visit) -> web.Response:
    return json_reply((await suggest(visit.service.store.cache, visible(visit))).json())


ROUTES = [
    Route("GET", "/explain", all_misses, FILTERS),
    Route("GET", "/explain/{signature}", one_miss, ("scope",)),
]
