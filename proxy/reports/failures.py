"""Counts the requests that ended in an error status. They report no usage, so the ledger has none."""

import secrets
from collections.abc import Hashable
from typing import Any, NamedTuple

from proxy.observe.activity import Report
from proxy.reports.fields import LABEL_FIELDS
from proxy.util.units import now_ms
from storage.records import Filter

KEPT_GROUPS = 500
SHOWN_GROUPS = 50


class _Group(NamedTuple):
    """Some failures of one cause, with the message of the latest."""

    status: int
    refusal: str | None
    """None unless it was Runic that refused."""
    message: str | None
    team_key: bool
    retry_after_s: float | None
    labels: dict[str, str | None]
    """None where a label is unknown, or not the same for all."""
    first_ms: int
    last_ms: int
    times: int = 1

    @property
    def cause(self) -> Hashable:
        """What failed, and for whom. Failures of one cause are listed as one."""
        whose = (self.labels[name] for name in ("scope", "caller", "upstream"))
        return self.status, self.refusal is None, self.team_key, *whose

    def merge(self, other: "_Group | None") -> "_Group":
        if other is None:
            return self
        return (self if self.last_ms >= other.last_ms else other)._replace(
            labels={name: own if own == other.labels[name] else None for name, own in self.labels.items()},
            first_ms=min(self.first_ms, other.first_ms),
            times=self.times + other.times,
        )


def _group_of(report: Report) -> _Group:
    known, failure, now = report.decision and report.decision.labels, report.failure, now_ms()
    labels = {field.name: getattr(known, field.name, None) for field in LABEL_FIELDS}
    if not known and failure and failure.caller:
        labels |= {"scope": failure.caller.scope, "caller": failure.caller.name}
    words, wait_s = (failure.message, failure.retry_after_s) if failure else (report.reason, None)
    refusal, message = (words or "", None) if report.result == "refused" else (None, words or None)
    team_key = bool(failure and failure.team_key)
    return _Group(report.status, refusal, message, team_key, wait_s, labels, now, now)


class Failures:
    """The failures of this process, counted in bounded memory and with none of their requests' text."""

    def __init__(self) -> None:
        self._worker = secrets.token_hex(4)
        # Both are oldest first. A group that leaves the first is merged with all others of its cause.
        self._detailed: dict[Hashable, _Group] = {}
        self._older: dict[Hashable, _Group] = {}

    def note(self, reports: list[Report]) -> None:
        """Count the failures among the reports of an `Activity`."""
        for report in reports:
            if report.status >= 400:
                self._count(_group_of(report))

    def _count(self, group: _Group) -> None:
        key = group.cause, *group.labels.values()
        self._detailed[key] = group.merge(self._detailed.pop(key, None))
        if len(self._detailed) > KEPT_GROUPS:
            oldest = self._detailed.pop(next(iter(self._detailed)))
            self._older[oldest.cause] = oldest.merge(self._older.pop(oldest.cause, None))
        if len(self._older) > KEPT_GROUPS:
            del self._older[next(iter(self._older))]

    def json(self, where: Filter, member: str | None) -> dict[str, Any]:
        """List each cause once, newest first. A member is not shown the upstream's words to a teammate.

        A request that was refused before its scope was known is in no scope.
        """
        merged: dict[Hashable, _Group] = {}
        for group in (*self._older.values(), *self._detailed.values()):
            in_time = group.last_ms >= (where.since_ms or 0) and group.first_ms < (where.until_ms or 2**63)
            if in_time and where.labels().items() <= group.labels.items():
                merged[group.cause] = group.merge(merged.pop(group.cause, None))
        newest = list(reversed(merged))
        # The newest cause of each status is always shown, so that a flood of one kind cannot hide another.
        shown = {*{group.status: cause for cause, group in merged.items()}.values(), *newest[:SHOWN_GROUPS]}
        failures = [_failure_json(merged[cause], member) for cause in newest if cause in shown]
        return {"failures": failures, "worker": self._worker}


def _failure_json(group: _Group, member: str | None) -> dict[str, Any]:
    return {
        "timestamp": group.last_ms,
        "firstTimestamp": group.first_ms,
        "count": group.times,
        "status": group.status,
        "refusal": group.refusal,
        "message": group.message if member in (None, group.labels["caller"]) else None,
        "retryAfter": group.retry_after_s,
        "teamKey": group.team_key,
        **group.labels,
    }
