"""Opens a tab for each relayed exchange that the ledger may need to know of."""

from proxy.billing.meter import dialect_of
from proxy.billing.settler import Settler
from proxy.billing.sketch import Sketch
from proxy.billing.tabs import CallTab, Exchange, PollTab, Tab
from proxy.cache.cache import Cache
from proxy.decision.decision import Target
from proxy.dialects.billable import Billing
from proxy.observe.activity import Activity
from proxy.settings import Settings


class Bookkeeper:
    """The relay's one door to the ledger, for the calls that are not cached."""

    def __init__(self, settings: Settings, cache: Cache, settler: Settler, activity: Activity) -> None:
        self._settings = settings
        self._cache = cache
        self._settler = settler
        self._activity = activity

    def open(self, exchange: Exchange) -> Tab:
        """Refuses a call whose miss could not be queued."""
        name, billing = exchange.route
        if billing is Billing.FREE:
            return Tab()
        if billing is Billing.POLL:
            return PollTab(exchange, self._settler)
        self._cache.check_room(for_answer=False)
        content_type = exchange.sent.get("Content-Type", "")
        target = Target(self._settings.entry_upstream, dialect_of(name), exchange.query, content_type)
        sketch = Sketch(target, exchange.controls, exchange.caller)
        return CallTab(exchange, sketch, self._cache, self._settler, self._activity)
