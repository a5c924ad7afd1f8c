"""Joins a run to the relay: applies its policy and its budget, and counts what its receipt shows."""

from collections.abc import Awaitable, Callable

from proxy.auth.accounts import RunBudget
from proxy.cache.response import CachedResponse
from proxy.dialects.billable import route_of
from proxy.explain.run_calls import is_failure
from proxy.observe.activity import Report
from proxy.relay.reply import Reply
from proxy.relay.request import Request
from proxy.relay.runs import RunHooks
from proxy.reports.texts import ARTIFACT_ROUTE
from proxy.run.policy import Ruling, RunOptions, RunPolicy
from proxy.run.receipt import Receipt
from storage.records import Run, Totals

Replay = Callable[[Request], Awaitable[Reply | CachedResponse | None]]


class CommandHooks(RunHooks):
    """The hooks of `runic run`. `replay` may answer a request in the store's place, as a cassette does."""

    def __init__(self, run: Run, options: RunOptions, replay: Replay | None = None) -> None:
        super().__init__(run.id, run.name)
        self.policy = RunPolicy(options, run.name)
        self.receipt = Receipt(run.name)
        self.reads_relayed_bodies = replay is not None
        if options.budget_nano_usd is not None:
            self.budget = RunBudget(options.budget_nano_usd)
        self._replay = replay
        self._rulings: dict[int, Ruling] = {}

    def begin(self, request: Request) -> None:
        is_free = request.relayed and not route_of(request.relayed.method, request.path).billable
        if is_free or request.decision.labels.route == ARTIFACT_ROUTE:  # These are no model calls.
            request.decision = self.policy.in_session(request.decision, request.http.headers)
        else:
            ruling = self.policy.begin(request.decision, request.plan, request.http.headers)
            self._rulings[request.number] = ruling
            request.decision, request.plan = ruling.decision, ruling.plan

    async def replay(self, request: Request) -> Reply | CachedResponse | None:
        return await self._replay(request) if self._replay else None

    def finished(self, request: Request, reply: Reply) -> None:
        if ruling := self._rulings.pop(request.number, None):
            is_cached = not (ruling.plan.skip and ruling.plan.skip.bypasses)
            is_hit = reply.result == "hit"  # One from a cassette has no entry in the store.
            failed = (
                not (reply.keys or is_hit)
                if is_cached
                else is_failure(reply.status, reply.result, reply.event)
            )
            self.policy.end(ruling, failed=failed)
        if reply.refusal and reply.status == 412:
            self.receipt.unanswered[reply.refusal.message] += 1
        elif (event := reply.event) and event.outcome is None:
            of_another = len(reply.keys) == 1 and request.decision.key not in reply.keys
            under_rule = event.masked or event.renamed or (of_another and request.decision.alias is not None)
            self.receipt.hits_under_rules += under_rule
        elif reply.result == "replayed":
            self.receipt.replayed += 1
        self.receipt.over_budget |= bool(self.budget and self.budget.exhausted)

    def count(self, reports: list[Report]) -> None:
        """Add up this process's events, settlements included."""
        self.receipt.totals += Totals.sum(Totals.of(report.event) for report in reports if report.event)
