"""Follows one run: numbers its repeats, notes what it was served, and replays what the cache lacks."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from proxy.cassette.records import Kept, Slot, slot_of
from proxy.decision.decision import Decision
from proxy.errors import RefusalError
from proxy.relay.tape import OtherRequest, Take
from proxy.replies import error_body
from proxy.settings import Settings
from storage.interfaces import Cache
from storage.packing import pack
from storage.records import Entry

PASSING_STATUSES = frozenset({401, 402, 408, 429, *range(500, 1000)})
"""They tell of the account or the moment, not of the request."""
_CREDENTIAL_ROUTES = re.compile(r"(auth/)?keys(/.*)?")


def _as_recorded(asked: Decision | OtherRequest, params: bytes | None = None) -> Entry | OtherRequest:
    return asked if isinstance(asked, OtherRequest) else asked.unanswered(params and pack(params), 0)


def _name(asked: Decision | OtherRequest) -> str:
    if isinstance(asked, OtherRequest):
        return f"{asked.method} /{asked.path}"
    return f"{asked.labels.intent} {asked.signature[:12]}"


@dataclass
class Heard:
    """What the repeats of one request got, in order."""

    asked: Entry | OtherRequest
    takes: list[Take] = field(default_factory=list)


class Recorder:
    def __init__(self, settings: Settings, *, portable: bool, fresh_repeats: bool) -> None:
        self.portable = portable
        self.recorded: Cache | None = None
        self._offline = settings.offline
        self._keep_params = settings.keep_params
        self._fresh_repeats = fresh_repeats
        self._samples: dict[tuple[bytes, str], set[int]] = defaultdict(set)
        self._lent: dict[tuple[bytes, str], set[int]] = {}
        self._answered: set[bytes] = set()
        self._kept: dict[Slot, dict[int, Take]] = defaultdict(dict)

        self.turns: Counter[Slot] = Counter()
        self.heard: dict[Slot, Heard] = {}
        self.repeats = 0
        self.replayed = 0
        self.misses: Counter[str] = Counter()
        self.left_out: Counter[str] = Counter()

    def cue(self, kept: Iterable[Kept]) -> None:
        for asked, turn, take in kept:
            self._kept[slot_of(asked)][turn] = take

    def adjust(self, decision: Decision) -> Decision:
        if self._fresh_repeats and decision.sample == 0:
            taken = self._samples[decision.key, decision.form]
            start = 0 if len(taken) in taken else len(taken)  # Without a gap, the next is the count.
            sample = next(n for n in itertools.count(start) if n not in taken)
            taken.add(sample)
            decision = decision.with_sample(sample)
            self._lent[decision.key, decision.form] = taken
        return decision

    def served(self, asked: Decision | OtherRequest, take: Take | None, params: bytes | None) -> None:
        if take is None or take.status in PASSING_STATUSES:
            self.left_out[f"{take.status if take else 'no whole reply'} for {_name(asked)}"] += 1
            # The retry takes its sample, as the first try will on a run without this fault.
            if isinstance(asked, Decision) and (taken := self._lent.pop((asked.key, asked.form), None)):
                taken.discard(asked.sample)
            return
        if isinstance(asked, OtherRequest) and _CREDENTIAL_ROUTES.fullmatch(asked.path):
            self.left_out[f"{_name(asked)}, which deals in credentials"] += 1
            return
        if isinstance(asked, Decision) and take.source is not None:
            self.repeats += params is None and asked.key in self._answered
            self._answered.add(asked.key)
        if self.portable:
            recorded = _as_recorded(asked, params if self._keep_params else None)
            heard = self.heard.setdefault(slot_of(recorded), Heard(recorded))
            heard.takes.append(take)
            if params is not None:
                heard.asked = recorded

    def due(self, asked: Decision | OtherRequest) -> Take | None:
        slot = slot_of(_as_recorded(asked))
        take = self._kept[slot].get(self.turns[slot])
        self.turns[slot] += 1
        self.replayed += take is not None
        return take

    def last(self, asked: Decision | OtherRequest) -> Take | None:
        takes = self._kept[slot_of(_as_recorded(asked))]
        self.replayed += bool(takes)
        return takes[max(takes)] if takes else None

    def refused(self, asked: Decision | OtherRequest, refusal: RefusalError, params: bytes | None) -> None:
        if self._offline:
            self.misses[refusal.message] += 1
        else:  # The caller asked for the cache only. In replay its 412 is no failure either.
            route = asked.path if isinstance(asked, OtherRequest) else asked.labels.route
            self.served(asked, Take(refusal.status, "application/json", error_body(refusal, route)), params)
