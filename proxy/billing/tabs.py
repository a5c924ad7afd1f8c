"""Follows a relayed exchange for the ledger: a call that is billed, or a poll that shows what a job cost."""

from time import perf_counter
from typing import NamedTuple

from multidict import CIMultiDict

from proxy.billing.figures import JOB_MEMBERS, job_state
from proxy.billing.meter import Meter
from proxy.billing.settler import Settler
from proxy.billing.sketch import Sketch
from proxy.cache.cache import Cache, Spend
from proxy.decision.controls import Controls
from proxy.decision.policy import Reason
from proxy.decision.scope import Caller
from proxy.dialects import MEDIA_DIALECTS
from proxy.dialects.billable import Billing, Route, job_path
from proxy.dialects.jsontext import as_text
from proxy.dialects.shape import Shape
from proxy.dialects.skimming import Skimmer
from proxy.dialects.tally import as_id
from proxy.http import headers
from proxy.limits import AFTER_OUTPUT_S
from proxy.observe.activity import Activity, Report
from storage.records import Outcome


class Exchange(NamedTuple):
    """A relayed request, less its body."""

    route: Route
    query: str
    caller: Caller
    controls: Controls
    sent: CIMultiDict[str]
    """Its headers, as the upstream gets them."""
    received: float


class Tab:
    """What the relay tells the ledger of one exchange, in order. This one is of a free exchange."""

    ended = False
    """The reply has said all that the ledger needs, so the tab can be closed."""

    def sending(self, chunk: bytes) -> None:
        """Takes the request's body."""

    def begin(self, status: int, reply_headers: CIMultiDict[str]) -> dict[str, str]:
        """Takes the head of the reply, or the proxy's own status in its place. Gives headers to add to it."""
        return {}

    def feed(self, chunk: bytes) -> int:
        """Takes the reply's body, and says how many of its last bytes must wait for `close`."""
        return 0

    def patience_s(self) -> float | None:
        """How long to go on once the caller has sent its request and left. None: to the end."""
        return 0

    async def close(self, cut: Outcome | None) -> None:
        """Commit what the exchange cost. `cut` is why its reply is not whole. To be called once."""


class CallTab(Tab):
    """A POST that is billable, or may turn out to be."""

    def __init__(
        self, exchange: Exchange, sketch: Sketch, cache: Cache, settler: Settler, activity: Activity
    ) -> None:
        self._exchange = exchange
        self._sketch = sketch
        self._cache = cache
        self._settler = settler
        self._activity = activity
        self._reason = Reason.MEDIA if exchange.route.name in MEDIA_DIALECTS else Reason.RELAYED
        self._started = perf_counter()
        self._status = 0
        self._generation_id: str | None = None
        self._meter: Meter | None = None

    def sending(self, chunk: bytes) -> None:
        self._sketch.feed(chunk)

    def begin(self, status: int, reply_headers: CIMultiDict[str]) -> dict[str, str]:
        route = self._exchange.route
        self._status, self._generation_id = status, as_id(reply_headers.get(headers.GENERATION_ID))
        if 200 <= status < 300:
            self._meter = Meter(route.name, reply_headers.get("Content-Type", ""))
        if not route.billable:
            return {}
        reason, signature = self._reason, self._sketch.decision.signature
        return {headers.CACHE: reason.result, headers.SIGNATURE: signature, headers.REASON: reason.value}

    def feed(self, chunk: bytes) -> int:
        if self._meter is None:
            return 0
        held, self.ended = self._meter.feed(chunk), self._meter.ended
        return held

    def patience_s(self) -> float | None:
        """A plain call is billed anyway, so its usage is waited for. Dropping a stream can stop its bill."""
        meter = self._meter
        if meter and meter.shape is Shape.STREAM:
            return AFTER_OUTPUT_S if meter.finished else 0
        usage_may_come = meter.shape is Shape.JSON if meter else not self._status
        return None if usage_may_come and self._exchange.route.billable else 0

    async def close(self, cut: Outcome | None) -> None:
        billable, received, reason = self._exchange.route.billable, self._exchange.received, self._reason
        if self._meter:
            spend = self._spend(self._meter, cut)
            if billable or any(spend.usage):
                miss = await self._cache.record_miss(self._sketch.decision, reason, spend, None, received)
                if not miss.usage.cost_known:
                    self._settler.ask_later(miss, self._exchange.sent)
        elif billable:
            seconds, decision = perf_counter() - received, self._sketch.decision
            self._activity.note(Report(reason.result, self._status, seconds, decision, None, reason))

    def _spend(self, meter: Meter, cut: Outcome | None) -> Spend:
        route, job = self._exchange.route, None
        usage, id_in_body, judged = meter.finish(self._sketch.decision, cut)
        generation_id = self._generation_id or id_in_body
        if route.billing is Billing.JOB:
            started = meter.skimmer.members
            _, usage, id_in_job = job_state(started)
            generation_id = id_in_job or self._generation_id
            job = job_path(route.name, as_text(started.get("id")))
        upstream_ms = round((perf_counter() - self._started) * 1000)
        return Spend(Outcome.BYPASSED, usage, upstream_ms, generation_id, self._status, judged, job)


class PollTab(Tab):
    """A look at a job. The first that shows its cost settles the miss that started it."""

    def __init__(self, exchange: Exchange, settler: Settler) -> None:
        self._exchange = exchange
        self._settler = settler
        self._skimmer = Skimmer(*JOB_MEMBERS)
        self._shown = False

    def begin(self, status: int, reply_headers: CIMultiDict[str]) -> dict[str, str]:
        self._shown = 200 <= status < 300
        return {}

    def feed(self, chunk: bytes) -> int:
        self._skimmer.feed(chunk)
        self.ended = self._skimmer.ended
        return 0

    async def close(self, cut: Outcome | None) -> None:
        exchange, job = self._exchange, self._skimmer.members
        if self._shown and (self.ended or "status" in job):
            await self._settler.polled(
                exchange.caller.scope, exchange.route.name, job_state(job), exchange.sent
            )
