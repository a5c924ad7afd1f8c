"""Prometheus metrics. No label comes from a caller, so their number is bounded."""

import os
from collections import defaultdict
from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess

from proxy.observe.activity import Activity, Report
from proxy.util.units import usd

SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600)


class Metrics:
    """Counts what `activity` reports, and reads two gauges."""

    def __init__(self, activity: Activity, *, calls: Callable[[], int], queued: Callable[[], int]) -> None:
        activity.listeners.append(self._count)
        self._activity = activity
        self._read_calls, self._read_queued = calls, queued
        own = self._registry = CollectorRegistry()
        self._requests = Counter(
            "runic_requests", "Requests on the cached routes", ["route", "result", "outcome"], registry=own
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

    def _count(self, reports: list[Report]) -> None:
        groups = defaultdict(list)
        for report in reports:
            result, status, _, decision, event, _ = report
            outcome = (event and event.outcome) or ("none" if status == 200 else f"{status // 100}xx")
            groups[decision.labels.route if decision else "none", result, outcome].append(report)
        for (route, result, outcome), group in groups.items():
            self._requests.labels(route, result, outcome).inc(len(group))
            usages = [report.event.usage for report in group if report.event]
            saved = result == "hit"
            (self._tokens_saved if saved else self._tokens_spent).inc(sum(usage.tokens for usage in usages))
            (self._cost_saved if saved else self._cost_spent).inc(usd(sum(u.cost_nano_usd for u in usages)))
            if route != "none":
                observe = self._latency.labels(result).observe
                for report in group:
                    observe(report.seconds)

    def exposition(self) -> bytes:
        self.update()
        if SHARED_FOLDER_VARIABLE not in os.environ:
            return generate_latest(self._registry)
        every_worker = CollectorRegistry()
        multiprocess.MultiProcessCollector(every_worker)  # type: ignore[no-untyped-call]
        return generate_latest(every_worker)
