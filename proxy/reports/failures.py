"""Counts the requests that ended in an error status. They report no usage, so the ledger has none."""

import secrets
from typing import Any, NamedTuple

from proxy.observe.activity import Report
from proxy.util.units import now_ms
from storage.records import Filter

KEPT_GROUPS = 500
SHOWN_GROUPS = 50


class _Cause(NamedTuple):
    """What failed, and for whom. Failures of one cause are listed as one."""

    status: int
    refused: bool
    team_key: bool
    scope: str | None
    caller: str | None
    upstream: str | None


class _Details(NamedTuple):
    """The labels in which failures of one cause may differ."""

    intent: str | None = None
    model: str | None = None
    session: str | None = None
    route: str | None = None
    run: str | None = None


class _Group(NamedTuple):
    """Some failures of one cause, with the message of the latest."""

    last_ms: int
    first_ms: int
    times: int
    details: _Details
    message: str | None
    retry_after_s: float | None

    def merge(self, other: "_Group | None") -> "_Group":
        if other is None:
            return self
        shared = (
            mine if mine == theirs else None for mine, theirs in zip(self.details, other.details, strict=True)
        )
        return (self if self.last_ms >= other.last_ms else other)._replace(
            first_ms=min(self.first_ms, other.first_ms),
            times=self.times + other.times,
            details=_Details(*shared),
        )


def _labels(cause: _Cause, details: _Details) -> dict[str, str | None]:
    return {"scope": cause.scope, "caller": cause.caller, "upstream": cause.upstream, **details._asdict()}


class Failures:
    """The failures of this process, counted in bounded memory and with none of their requests' text."""

    def __init__(self) -> None:
        self._worker = secrets.token_hex(4)
        # Both are oldest first. A group that leaves the first loses its details, but not its count.
        self._detailed: dict[tuple[_Cause, _Details], _Group] = {}
        self._older: dict[_Cause, _Group] = {}

    def note(self, reports: list[Report]) -> None:
        """Count the failures among the reports of an `Activity`."""
        for report in reports:
            if report.status >= 400:
                self._count(report)

    def _count(self, report: Report) -> None:
        labels, failure, now = report.decision and report.decision.labels, report.failure, now_ms()
        scope, name = (labels.scope, labels.caller) if labels else (None, None)
        if not labels and failure and failure.caller:
            scope, name = failure.caller.scope, failure.caller.name
        refused, team_key = report.result == "refused", bool(failure and failure.team_key)
        cause = _Cause(report.status, refused, team_key, scope, name, labels.upstream if labels else None)
        details = _Details(*(getattr(labels, label, None) for label in _Details._fields))
        message, wait_s = (failure.message, failure.retry_after_s) if failure else (report.reason, None)
        group = _Group(now, now, 1, details, message or None, wait_s)
        self._detailed[cause, details] = group.merge(self._detailed.pop((cause, details), None))
        if len(self._detailed) > KEPT_GROUPS:
            cause, details = next(iter(self._detailed))
            self._older[cause] = self._detailed.pop((cause, details)).merge(self._older.pop(cause, None))
        if len(self._older) > KEPT_GROUPS:
            del self._older[next(iter(self._older))]

    def json(self, where: Filter, member: str | None) -> dict[str, Any]:
        """List each cause once, newest first. A member is not shown the upstream's words to a teammate.

        A request that was refused before its scope was known is in no scope.
        """
        merged: dict[_Cause, _Group] = {}
        for cause, group in (
            *self._older.items(),
            *((key[0], group) for key, group in self._detailed.items()),
        ):
            in_time = group.last_ms >= (where.since_ms or 0) and group.first_ms < (where.until_ms or 2**63)
            if in_time and where.labels().items() <= _labels(cause, group.details).items():
                merged[cause] = group.merge(merged.pop(cause, None))
        newest = list(reversed(merged))
        # The newest cause of each status is always shown, so that a flood of one kind cannot hide another.
        shown = {*{cause.status: cause for cause in merged}.values(), *newest[:SHOWN_GROUPS]}
        failures = [_failure_json(cause, merged[cause], member) for cause in newest if cause in shown]
        return {"failures": failures, "worker": self._worker}


def _failure_json(cause: _Cause, group: _Group, member: str | None) -> dict[str, Any]:
    may_quote = not cause.refused and member in (None, cause.caller)
    return {
        "timestamp": group.last_ms,
        "firstTimestamp": group.first_ms,
        "count": group.times,
        "status": cause.status,
        "refusal": (group.message or "") if cause.refused else None,
        "message": group.message if may_quote else None,
        "retryAfter": group.retry_after_s,
        "teamKey": cause.team_key,
        **_labels(cause, group.details),
    }
