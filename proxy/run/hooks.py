"""Joins a run to the relay: applies its policy and its budget, and counts what its receipt shows."""

from collections.abc import Awaitable, Callable

from proxy.auth.accounts import Account, Limit
from proxy.cache.response import CachedResponse
from proxy.dialects.billable import route_of
from proxy.explain.run_calls import is_failure
from proxy.observe.activity import Report
from proxy.relay.reply import Reply
from proxy.relay.request import Request
from proxy.relay.runs import RunHooks
from proxy.reports.texts import ARTIFACT_ROUTE
from proxy.run.policy import RunCall, RunPolicy
from proxy.run.receipt import Receipt
from storage.records import Run, Totals

Replay = Callable[[Request], Awaitable[Reply | CachedResponse | None]]


class CommandHooks(RunHooks):
    """The hooks of `runic run`. `replay` may answer a request in the store's place, as a cassette does."""

    def __init__(self, run: Run, policy: RunPolicy, receipt: Receipt, replay: Replay | None) -> None:
        super().__init__(run.id, run.name)
        self._policy = policy
        self._receipt = receipt
        self.reads_relayed_bodies = replay is not None
        if (budget := policy.options.budget_nano_usd) is not None:
            self.budget = Account(Limit(budget))
        self._replay = replay
        self._calls: dict[int, RunCall] = {}

    def begin(self, request: Request) -> None:
        is_free = request.relayed and not route_of(request.relayed.method, request.path).billable
        if is_free or request.decision.labels.route == ARTIFACT_ROUTE:  # These are no model calls.
            request.decision = self._policy.apply_session(request.decision, request.http.headers)
        else:
            call = self._policy.begin(request.decision, request.plan, request.http.headers)
            self._calls[request.number] = call
            request.decision, request.plan = call.decision, call.plan

    async def replay(self, request: Request) -> Reply | CachedResponse | None:
        return await self._replay(request) if self._replay else None

    def finished(self, request: Request, reply: Reply) -> None:
        if call := self._calls.pop(request.number, None):
            if call.plan.skip and call.plan.skip.bypasses:
                failed = is_failure(reply.status, reply.result, reply.event)
            else:  # A hit from a cassette has no entry in the store.
                failed = not (reply.keys or reply.result == "hit")
            self._policy.end(call, failed=failed)
        if reply.refusal and reply.status == 412:
            self._receipt.unanswered[reply.refusal.message] += 1
        elif (event := reply.event) and event.outcome is None:
            of_another = len(reply.keys) == 1 and request.decision.key not in reply.keys
            under_rule = event.masked or event.renamed or (of_another and request.decision.alias is not None)
            self._receipt.hits_under_rules += under_rule
        elif reply.result == "replayed":
            self._receipt.replayed += 1
        self._receipt.over_budget |= bool(self.budget and self.budget.exhausted)

    def count_events(self, reports: list[Report]) -> None:
        """Add up this process's events, settlements included."""
        self._receipt.totals += Totals.sum(Totals.of(report.event) for report in reports if report.event)
