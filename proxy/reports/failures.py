"""Requests that ended in an error status. They report no usage, so the ledger has no event for them."""

from collections import deque
from typing import Any

from proxy.observe.activity import Report
from proxy.util.units import now_ms

KEPT_FAILURES = 500
SHOWN_FAILURES = 50

_LABELS = ("intent", "model", "session", "route", "caller", "scope")


def _failure(report: Report) -> dict[str, Any]:
    labels, refused = report.decision and report.decision.labels, report.result == "refused"
    return {
        "timestamp": now_ms(),
        "status": report.status,
        "refusal": report.reason if refused else None,
        **{name: getattr(labels, name, None) for name in _LABELS},
    }


class Failures:
    """The latest ones in this process, with their labels and none of their text."""

    def __init__(self) -> None:
        self._latest: deque[dict[str, Any]] = deque(maxlen=KEPT_FAILURES)

    def note(self, reports: list[Report]) -> None:
        """A listener for `Activity`."""
        self._latest.extend(_failure(report) for report in reports if report.status >= 400)

    def newest(self, scope: str | None) -> list[dict[str, Any]]:
        """Of one scope, or of all. A request that was refused before its scope was known is in none."""
        return [one for one in reversed(self._latest) if scope in (None, one["scope"])][:SHOWN_FAILURES]
