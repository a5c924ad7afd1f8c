"""Why a request missed."""

import asyncio

from proxy.explain.nearest import explain
from proxy.explain.search import aside
from proxy.explain.wording import one_line
from storage.interfaces import Cache
from storage.records import Entry

PATIENCE_S = 10.0


async def why_missed(cache: Cache, sent: Entry) -> str:
    """One line for the caller of a request that nothing stored could serve."""
    try:
        async with asyncio.timeout(PATIENCE_S):
            explanation = await explain(cache, sent, caller=sent.labels.caller)
            return await aside(one_line, explanation)
    except TimeoutError:
        return f"The search for the nearest entry took too long. GET /explain/{sent.signature} has more time."
