"""Collects a report of each request, and hands them to the log and the metrics in batches."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from proxy.decision.decision import Decision
from proxy.decision.scope import Caller
from storage.records import Event

FLUSH_S = 0.2
SETTLED = "settled"


class Failure(NamedTuple):
    """What is known of a reply with an error status."""

    caller: Caller | None
    """None if it was refused before its credential was read."""
    message: str
    """The upstream's own words, or Runic's refusal."""
    retry_after_s: float | None
    team_key: bool
    """Whether the call was made with the server's key, and not the caller's own."""


class Report(Struct, gc=False):
    """How one request ended, or that a miss was settled."""

    result: str
    """hit, miss, bypass; joined, for a shared call that was not stored; refused, by the proxy itself.

    Or `SETTLED`, which is no request: it has a settlement for its event, and no decision.
    """
    status: int
    seconds: float
    decision: Decision | None
    event: Event | None
    reason: str | None
    failure: Failure | None = None


class Activity:
    """The reports of the last moment, on their way to the log and the metrics."""

    def __init__(self) -> None:
        self.listeners: list[Callable[[list[Report]], None]] = []
        self._reports: list[Report] = []

    def note(self, report: Report) -> None:
        if not self._reports:
            asyncio.get_running_loop().call_later(FLUSH_S, self.flush)
        self._reports.append(report)

    def flush(self) -> None:
        reports, self._reports = self._reports, []
        if reports:
            for listener in self.listeners:
                listener(reports)
