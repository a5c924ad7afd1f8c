"""Prometheus metrics. No label comes from a caller, so their number is bounded."""

import os
from collections import defaultdict
from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess

from proxy.decision.policy import Reason
from proxy.dialects.billable import BILLABLE_ROUTES
from proxy.observe.activity import SETTLED, Activity, Report
from proxy.util.units import usd
from storage.records import Event

SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600)


def _route(report: Report) -> str:
    """A relayed call's route is whatever its caller wrote, so only the known ones are told apart."""
    if report.decision is None or report.result == "refused":
        return "none"
    route = report.decision.labels.route
    return "other" if report.reason is Reason.RELAYED and route not in BILLABLE_ROUTES else route


class Metrics:
    """Counts what `activity` reports, and reads the gauges."""

    def __init__(
        self,
        activity: Activity,
        *,
        calls: Callable[[], int],
        queued: Callable[[], int],
        unsettled: Callable[[], int],
    ) -> None:
        activity.listeners.append(self._count)
        self._activity = activity
        self._read_calls, self._read_queued, self._read_unsettled = calls, queued, unsettled
        own = self._registry = CollectorRegistry()
        self._requests = Counter(
            "runic_requests",
            "Requests on the cached and the billable routes",
            ["route", "result", "outcome"],
            registry=own,
        )
        self._latency = Histogram(
            "runic_request_seconds",
            "Time until the answer's end",
            ["result"],
            buckets=_BUCKETS_S,
            registry=own,
        )
        self._tokens_spent = Counter("runic_tokens_spent", "Tokens reported by misses", registry=own)
        self._tokens_saved = Counter("runic_tokens_saved", "Tokens repeated by hits", registry=own)
        self._cost_spent = Counter("runic_cost_spent_usd", "Dollars reported by misses", registry=own)
        self._cost_saved = Counter("runic_cost_saved_usd", "Dollars repeated by hits", registry=own)
        self._unpriced = Counter("runic_unpriced_misses", "Misses that reported no cost", registry=own)
        self._settlements = Counter("runic_settlements", "Misses whose cost came later", registry=own)
        self._inputs_reused = Counter(
            "runic_inputs_reused", "Embedding inputs not paid for again", registry=own
        )
        self._unsettled = Gauge(
            "runic_settlements_waiting",
            "Misses whose cost is being asked for",
            multiprocess_mode="livesum",
            registry=own,
        )
        self._calls = Gauge(
            "runic_calls_under_way", "Upstream calls", multiprocess_mode="livesum", registry=own
        )
        self._queued = Gauge(
            "runic_queued_writes", "Events not yet committed", multiprocess_mode="livesum", registry=own
        )

    def update(self) -> None:
        self._activity.flush()
        self._calls.set(self._read_calls())
        self._queued.set(self._read_queued())
        self._unsettled.set(self._read_unsettled())

    def _count(self, reports: list[Report]) -> None:
        groups = defaultdict(list)
        for report in reports:
            result, status, event = report.result, report.status, report.event
            outcome = (event and event.outcome) or ("none" if status == 200 else f"{status // 100}xx")
            groups[_route(report), result, outcome].append(report)
        for (route, result, outcome), group in groups.items():
            self._count_events([report.event for report in group if report.event], result)
            if result == SETTLED:
                self._settlements.inc(len(group))
                continue
            self._requests.labels(route, result, outcome).inc(len(group))
            if route != "none":
                observe = self._latency.labels(result).observe
                for report in group:
                    observe(report.seconds)

    def _count_events(self, events: list[Event], result: str) -> None:
        usages, saved = [event.usage for event in events], result == "hit"
        (self._tokens_saved if saved else self._tokens_spent).inc(sum(usage.tokens for usage in usages))
        (self._cost_saved if saved else self._cost_spent).inc(usd(sum(u.cost_nano_usd for u in usages)))
        self._inputs_reused.inc(sum(event.inputs_reused for event in events))
        if not saved:
            self._unpriced.inc(sum(not usage.cost_known for usage in usages))

    def exposition(self) -> bytes:
        self.update()
        if SHARED_FOLDER_VARIABLE not in os.environ:
            return generate_latest(self._registry)
        every_worker = CollectorRegistry()
        multiprocess.MultiProcessCollector(every_worker)  # type: ignore[no-untyped-call]
        return generate_latest(every_worker)
