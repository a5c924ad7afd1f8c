"""Counts requests for Prometheus. No label comes from a caller, so their number is bounded."""

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import Any

from proxy.decision.policy import Reason
from proxy.dialects.billable import BILLABLE_ROUTES
from proxy.observe.activity import SETTLED, Activity, Report
from proxy.util.units import usd

SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600)
_COUNTERS = {
    "tokens_spent": "Tokens reported by misses",
    "tokens_saved": "Tokens repeated by hits",
    "cost_spent_usd": "Dollars reported by misses",
    "cost_saved_usd": "Dollars repeated by hits",
    "unpriced_misses": "Misses that reported no cost",
    "settlements": "Misses whose cost came later",
    "inputs_reused": "Embedding inputs not paid for again",
}
_GAUGES = {
    "calls_under_way": "Upstream calls",
    "queued_writes": "Events not yet committed",
    "settlements_waiting": "Misses whose cost is being asked for",
}


def _labels_of(report: Report) -> tuple[str, str, str]:
    """Label a report's route, result and outcome. Of the relayed routes, only known ones are named."""
    route = "none"
    if report.decision and report.result != "refused":
        asked = report.decision.labels.route
        route = "other" if report.reason is Reason.RELAYED and asked not in BILLABLE_ROUTES else asked
    outcome, status = report.event and report.event.outcome, report.status
    return route, report.result, outcome or ("none" if status == 200 else f"{status // 100}xx")


class Metrics:
    """Counts what `activity` reports, and reads each gauge with the function of its name."""

    def __init__(self, activity: Activity, **gauges: Callable[[], int]) -> None:
        activity.listeners.append(self._count)
        self._activity = activity
        self._gauges = gauges

    @cached_property
    def _series(self) -> dict[str, Any]:
        """The metrics by name. The library is slow to load, so a start does not wait for it."""
        from prometheus_client import Counter, Gauge, Histogram

        class BatchHistogram(Histogram):
            def observe_all(self, amounts: list[float]) -> None:
                """Count a batch bucket by bucket, since `observe` takes two locks for each amount."""
                amounts, counted = sorted(amounts), 0
                self._sum.inc(sum(amounts))
                for bound, bucket in zip(self._upper_bounds, self._buckets, strict=True):
                    within = bisect_right(amounts, bound)
                    bucket.inc(within - counted)
                    counted = within

        def make(kind: Any, name: str, text: str, *labels: str, **options: object) -> tuple[str, Any]:
            return name, kind(f"runic_{name}", text, labels, registry=None, **options)

        requests, seconds = "Requests on the cached and the billable routes", "Time until the answer's end"
        return dict(
            [
                make(Counter, "requests", requests, "route", "result", "outcome"),
                make(BatchHistogram, "request_seconds", seconds, "result", buckets=_BUCKETS_S),
                *(make(Counter, *each) for each in _COUNTERS.items()),
                *(make(Gauge, *each, multiprocess_mode="livesum") for each in _GAUGES.items()),
            ]
        )

    def update(self) -> None:
        self._activity.flush()
        for name, read in self._gauges.items():
            self._series[name].set(read())

    def _count(self, reports: list[Report]) -> None:
        series, groups = self._series, defaultdict(list)
        for report in reports:
            groups[_labels_of(report)].append(report)
        for (route, result, outcome), group in groups.items():
            events = [each.event for each in group if each.event]
            way = "saved" if result == "hit" else "spent"
            series[f"tokens_{way}"].inc(sum([event.usage.tokens for event in events]))
            series[f"cost_{way}_usd"].inc(usd(sum([event.usage.cost_nano_usd for event in events])))
            series["inputs_reused"].inc(sum([event.inputs_reused for event in events]))
            if result != "hit":
                series["unpriced_misses"].inc(sum(not event.usage.cost_known for event in events))
            if result == SETTLED:
                series["settlements"].inc(len(group))
                continue
            series["requests"].labels(route, result, outcome).inc(len(group))
            if route != "none":
                series["request_seconds"].labels(result).observe_all([report.seconds for report in group])

    def exposition(self) -> tuple[bytes, str]:
        """Return the text for a scrape, and its content type. It covers every worker."""
        from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest, multiprocess

        self.update()
        registry = CollectorRegistry()
        if SHARED_FOLDER_VARIABLE in os.environ:
            multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        else:
            for metric in self._series.values():
                registry.register(metric)
        return generate_latest(registry), CONTENT_TYPE_LATEST
