"""Why a request missed."""

from storage.interfaces import Cache
from storage.records import Entry, Filter


async def why_missed(cache: Cache, sent: Entry) -> str:
    """A sentence or two for the caller of a request that nothing stored could serve."""
    same = await cache.scan(Filter(scope=sent.labels.scope, intent=sent.labels.intent), limit=1)
    return "No entry of this intent matches." if same else "Nothing is stored for this intent."
