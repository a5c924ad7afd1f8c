"""Follows one run: numbers its repeats, notes what it was served, and replays what the cache lacks."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from proxy.cache.response import CachedResponse
from proxy.cassette.records import ReplyRecord, RequestId, request_id
from proxy.decision.decision import Decision
from proxy.decision.policy import Plan
from proxy.errors import RefusalError
from proxy.http.replies import error_body
from proxy.relay.hooks import Asked, OtherRequest, RecordedResponse, RelayHooks
from proxy.settings import Settings
from storage.packing import pack
from storage.records import Entry

PASSING_STATUSES = frozenset({401, 402, 408, 429, *range(500, 1000)})
"""They tell of the account or the moment, not of the request."""
_CREDENTIAL_ROUTES = re.compile(r"(auth/)?keys(/.*)?")


def _as_recorded(asked: Asked, params: bytes | None = None) -> Entry | OtherRequest:
    return asked if isinstance(asked, OtherRequest) else asked.unanswered(params and pack(params), 0)


def _name(asked: Asked) -> str:
    if isinstance(asked, OtherRequest):
        return f"{asked.method} /{asked.path}"
    return f"{asked.labels.intent} {asked.signature[:12]}"


@dataclass
class Heard:
    """What the repeats of one request got, in order."""

    asked: Entry | OtherRequest
    responses: list[RecordedResponse] = field(default_factory=list)


class Recorder(RelayHooks):
    """The hooks of one run. All that recording and replaying ask of the relay is here."""

    listening = True

    def __init__(self, settings: Settings, *, has_cassette: bool, fresh_repeats: bool) -> None:
        self.sees_relayed = self._has_cassette = has_cassette
        self._replaying = has_cassette and settings.offline
        self._offline = settings.offline
        self._keep_params = settings.keep_params
        self._fresh_repeats = fresh_repeats
        self._samples: dict[tuple[bytes, str], set[int]] = defaultdict(set)
        self._lent: dict[tuple[bytes, str], set[int]] = {}
        self._answered: set[bytes] = set()
        self._kept: dict[RequestId, dict[int, RecordedResponse]] = defaultdict(dict)

        self.turns: Counter[RequestId] = Counter()
        self.heard: dict[RequestId, Heard] = {}
        self.repeats = 0
        self.replayed = 0
        self.misses: Counter[str] = Counter()
        self.left_out: Counter[str] = Counter()

    def cue(self, kept: Iterable[ReplyRecord]) -> None:
        for asked, turn, response in kept:
            self._kept[request_id(asked)][turn] = response

    def adjust(self, decision: Decision, plan: Plan) -> tuple[Decision, Plan]:
        if self._fresh_repeats and decision.sample == 0:
            taken = self._samples[decision.key, decision.form]
            start = 0 if len(taken) in taken else len(taken)  # Without a gap, the next is the count.
            sample = next(n for n in itertools.count(start) if n not in taken)
            taken.add(sample)
            decision = decision.with_sample(sample)
            self._lent[decision.key, decision.form] = taken
        if self._replaying:  # Whatever the request got when it was recorded, it gets again.
            plan = plan._replace(skip=None, max_age_ms=None)
        return decision, plan

    def hit(self, decision: Decision, response: CachedResponse) -> None:
        source = response.miss_id or b""
        self.served(
            decision, RecordedResponse(200, response.content_type, response.body, source=source), None
        )

    def served(self, asked: Asked, response: RecordedResponse | None, params: bytes | None) -> None:
        if response is None or response.status in PASSING_STATUSES:
            self.left_out[f"{response.status if response else 'no whole reply'} for {_name(asked)}"] += 1
            # The retry takes its sample, as the first try will on a run without this fault.
            if isinstance(asked, Decision) and (taken := self._lent.pop((asked.key, asked.form), None)):
                taken.discard(asked.sample)
            return
        if isinstance(asked, OtherRequest) and _CREDENTIAL_ROUTES.fullmatch(asked.path):
            self.left_out[f"{_name(asked)}, which deals in credentials"] += 1
            return
        if isinstance(asked, Decision) and response.source is not None:
            self.repeats += params is None and asked.key in self._answered
            self._answered.add(asked.key)
        if self._has_cassette:
            recorded = _as_recorded(asked, params if self._keep_params else None)
            heard = self.heard.setdefault(request_id(recorded), Heard(recorded))
            heard.responses.append(response)
            if params is not None:
                heard.asked = recorded

    def answer_first(self, asked: Asked) -> RecordedResponse | None:
        """What this repeat of the request got when it was recorded, if that is not in the cache."""
        if not self._replaying:
            return None
        slot = request_id(_as_recorded(asked))
        response = self._kept[slot].get(self.turns[slot])
        self.turns[slot] += 1
        self.replayed += response is not None
        return response

    def answer_last(self, asked: Asked) -> RecordedResponse | None:
        """The latest reply that the request ever got."""
        responses = self._kept[request_id(_as_recorded(asked))]
        self.replayed += bool(responses)
        return responses[max(responses)] if responses else None

    def refused(self, asked: Asked, refusal: RefusalError, params: bytes | None) -> None:
        if self._offline:
            self.misses[refusal.message] += 1
        else:  # The caller asked for the cache only. In replay its 412 is no failure either.
            route = asked.path if isinstance(asked, OtherRequest) else asked.labels.route
            self.served(
                asked,
                RecordedResponse(refusal.status, "application/json", error_body(refusal, route)),
                params,
            )
