"""Applies a run's flags to each of its requests: its session, its sample, and whether it is refreshed."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Container, Hashable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from msgspec.structs import replace

from proxy.decision.decision import Decision
from proxy.decision.policy import Plan, Reason
from proxy.dialects.apis.embeddings import EMBEDDINGS, RERANK
from proxy.dialects.apis.gemini import BATCH_EMBED_CONTENTS, EMBED_CONTENT
from proxy.limits import MAX_NAME_BYTES

SESSION_HEADER = "X-Runic-Session"
SAMPLE_HEADER = "X-Runic-Sample"
_UNSAMPLED_ROUTES = {dialect.route for dialect in (EMBEDDINGS, RERANK, EMBED_CONTENT, BATCH_EMBED_CONTENTS)}


class Repeats(StrEnum):
    """Whether identical requests of one run get different answers."""

    AUTO = "auto"
    FRESH = "fresh"
    SAME = "same"


class Fork(NamedTuple):
    """A session that keeps the model calls from a number on. From 0, it is a plain `--session`."""

    start: int
    session: str


@dataclass(frozen=True)
class RunOptions:
    """The flags that belong to one run, and not to its proxy."""

    name: str | None = None
    repeats: Repeats = Repeats.AUTO
    session: str | None = None
    refresh: bool = False
    fork: int | None = None
    earlier_forks: tuple[Fork, ...] = ()
    """What the calls before the fork follow."""
    budget_nano_usd: int | None = None


class _NumberPool:
    """Hands out the lowest number that is not taken."""

    def __init__(self) -> None:
        self._taken: set[int] = set()
        self._lowest_free = 0

    def take(self) -> int:
        number = next(n for n in itertools.count(self._lowest_free) if n not in self._taken)
        self._taken.add(number)
        self._lowest_free = number + 1
        return number

    def reserve(self, number: int) -> None:
        self._taken.add(number)

    def give_back(self, number: int) -> None:
        self._taken.discard(number)
        self._lowest_free = min(self._lowest_free, number)


class RunCall(NamedTuple):
    """A model call with its run's session, sample and refresh applied."""

    decision: Decision
    plan: Plan
    numbers: tuple[tuple[_NumberPool, int], ...] = ()
    """The sample numbers that it took, and gives back if it fails."""


class RunPolicy:
    """Adjusts a run's model calls in their order of arrival, and must be told how each one ended."""

    def __init__(self, options: RunOptions, name: str) -> None:
        self.options = options
        self.session = options.session or (name if options.fork else None)
        self.forks = [
            *options.earlier_forks,
            *([Fork(options.fork or 0, self.session)] if self.session else []),
        ]
        """All that this run follows, its own last."""
        self._reached = 0
        self._calls = 0
        """How many have been answered or are under way. One that failed does not recur on a rerun."""
        self._pools: dict[Hashable, _NumberPool] = defaultdict(_NumberPool)
        self._refreshed: set[Hashable] = set()

    @property
    def has_forked(self) -> bool:
        return self._reached >= (self.options.fork or 0)

    def fork_at(self, call: int) -> Fork:
        """Find the fork that a call falls under. Its session is empty if there is none."""
        return next((fork for fork in reversed(self.forks) if fork.start <= call), Fork(0, ""))

    def begin(self, decision: Decision, plan: Plan, sent_headers: Container[str]) -> RunCall:
        options = self.options
        self._calls += 1
        self._reached = max(self._reached, self._calls)
        decision = self.apply_session(decision, sent_headers)
        if plan.skip and plan.skip.bypasses:
            return RunCall(decision, plan)
        call = self._take_number(decision, plan, sent_headers)
        refreshes = options.refresh and plan.ban is None and self.has_forked
        if refreshes and call.decision.key not in self._refreshed:
            return call._replace(plan=replace(plan, skip=Reason.REFRESH))
        return call

    def apply_session(self, decision: Decision, sent_headers: Container[str]) -> Decision:
        own = decision.labels.session if SESSION_HEADER in sent_headers else None
        if session := self.choose_session(own):
            labels = decision.labels._replace(session=session)
            return replace(decision, labels=labels).with_sample(decision.sample)
        return decision

    def choose_session(self, own: str | None) -> str | None:
        """Choose the session that replaces the request's own. A fork keeps its callers' sessions apart."""
        start, session = self.fork_at(self._reached)
        if not start:
            return None if own else session
        session = f"{own}/{session}" if own else session
        if len(session.encode()) > MAX_NAME_BYTES:
            session = f"{session[: MAX_NAME_BYTES // 8]}…{hashlib.sha256(session.encode()).hexdigest()}"
        return session

    def _take_number(self, decision: Decision, plan: Plan, sent_headers: Container[str]) -> RunCall:
        """Count the request among those identical to it, and among those equal to it under the rules."""
        repeats = self.options.repeats
        asks_for_one = (
            decision.traits.deterministic
            or decision.labels.route in _UNSAMPLED_ROUTES
            or "X-Runic-Params" in sent_headers
        )
        if repeats is Repeats.SAME or (repeats is Repeats.AUTO and asks_for_one):
            return RunCall(decision, plan)
        key = decision.with_sample(0).key if decision.sample else decision.key
        # A replay's keys hold no URL, so only the name tells its upstreams apart.
        kind = decision.form, decision.labels.upstream
        pools = [self._pools[each, kind] for each in (key, decision.alias) if each]
        if SAMPLE_HEADER in sent_headers:
            for pool in pools:
                pool.reserve(decision.sample)
            return RunCall(decision, plan)
        numbers = tuple((pool, pool.take()) for pool in pools)
        return RunCall(decision.numbered(numbers[0][1], numbers[-1][1]), plan, numbers)

    def end(self, call: RunCall, *, failed: bool) -> None:
        """Take back a failed call's numbers. Its retry then gets what the first try will get on a rerun."""
        if failed:
            self._calls -= 1
            for pool, number in call.numbers:
                pool.give_back(number)
        elif call.plan.skip is Reason.REFRESH:
            self._refreshed.add(call.decision.key)
