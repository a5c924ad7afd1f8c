"""Counts the requests that ended in an error status. They report no usage, so the ledger has none."""

import secrets
from collections.abc import Hashable
from typing import Any

import msgspec
from msgspec.structs import replace

from proxy.observe.activity import Report
from proxy.reports.fields import LABEL_FIELDS
from proxy.util.units import now_ms
from storage.records import Filter

KEPT_GROUPS = 500
SHOWN_GROUPS = 50


class _Group(msgspec.Struct, rename="camel"):
    """Some failures of one cause, with the time and the message of the latest."""

    timestamp: int
    first_timestamp: int
    count: int
    status: int
    refusal: str | None
    """None unless it was Runic that refused."""
    message: str | None
    retry_after: float | None
    team_key: bool
    labels: dict[str, str | None]
    """None where a label is unknown, or not the same for all."""

    @property
    def cause(self) -> Hashable:
        """What failed, and for whom. Failures of one cause are listed as one."""
        whose = (self.labels[name] for name in ("scope", "caller", "upstream"))
        return self.status, self.refusal is None, self.team_key, *whose

    def merge(self, other: "_Group | None") -> "_Group":
        if other is None:
            return self
        return replace(
            self if self.timestamp >= other.timestamp else other,
            labels={name: own if own == other.labels[name] else None for name, own in self.labels.items()},
            first_timestamp=min(self.first_timestamp, other.first_timestamp),
            count=self.count + other.count,
        )

    def json(self, member: str | None) -> dict[str, Any]:
        """A member is not shown the upstream's words to a teammate."""
        shown = self if member in (None, self.labels["caller"]) else replace(self, message=None)
        fields: dict[str, Any] = msgspec.to_builtins(shown)
        del fields["labels"]
        return fields | self.labels


def _group_of(report: Report) -> _Group:
    known, failure, now = report.decision and report.decision.labels, report.failure, now_ms()
    labels = {field.name: getattr(known, field.name, None) for field in LABEL_FIELDS}
    if not known and failure and failure.caller:
        labels |= {"scope": failure.caller.scope, "caller": failure.caller.name}
    words, wait_s = (failure.message, failure.retry_after_s) if failure else (report.reason, None)
    refusal, message = (words or "", None) if report.result == "refused" else (None, words or None)
    team_key = bool(failure and failure.team_key)
    return _Group(now, now, 1, report.status, refusal, message, wait_s, team_key, labels)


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
        """List each cause once, newest first. What was refused before its scope was known is in no scope."""
        merged: dict[Hashable, _Group] = {}
        since, until = where.since_ms or 0, where.until_ms or 2**63
        for group in (*self._older.values(), *self._detailed.values()):
            in_time = group.timestamp >= since and group.first_timestamp < until
            if in_time and where.labels().items() <= group.labels.items():
                merged[group.cause] = group.merge(merged.pop(group.cause, None))
        newest = list(reversed(merged))
        # The newest cause of each status is always shown, so that a flood of one kind cannot hide another.
        shown = {*{group.status: cause for cause, group in merged.items()}.values(), *newest[:SHOWN_GROUPS]}
        failures = [merged[cause].json(member) for cause in newest if cause in shown]
        return {"failures": failures, "worker": self._worker}
