"""GET /explain and /explain/{signature}: why requests missed, and which rules would help."""

from aiohttp import web

from proxy.admin.request import FILTERS, AdminRequest, Route
from proxy.admin.routes.entries import named_decision, visible
from proxy.errors import RefusalError
from proxy.explain.wording import explanation_json
from proxy.http.replies import json_reply
from proxy.util.pacing import aside


async def one_miss(request: AdminRequest) -> web.Response:
    where, refusals = await named_decision(request), request.context.refusals
    if miss_id := request.event_id("miss"):
        explanation = await refusals.explainer.miss(where, miss_id)
        absent = f"You have no miss {miss_id.hex()} of {request.tail}."
    else:
        explanation = await refusals.explainer.latest_miss(where, refusals.recent(where))
        absent = (
            f"You have no entry {request.tail}, and no recent 412 for it. An answer that was not stored "
            "leaves nothing to compare; /ledger?signature=… gives its outcome."
        )
    if explanation is None:
        raise RefusalError(404, absent)
    return json_reply(await aside(explanation_json, explanation))


async def all_misses(request: AdminRequest) -> web.Response:
    return json_reply((await request.context.refusals.explainer.advice(visible(request))).json())


ROUTES = [
    Route("GET", "/explain", all_misses, FILTERS),
    Route("GET", "/explain/{signature}", one_miss, ("scope", "miss")),
]
