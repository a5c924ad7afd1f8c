"""Follows one run: numbers its repeats, notes what it was served, and replays what the cache lacks."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from proxy import presets
from proxy.cache.response import CachedResponse
from proxy.cassette.records import Record, ReplyRecord, RequestId, name_of, request_id
from proxy.cassette.terms import Terms
from proxy.decision.decision import Decision
from proxy.errors import RefusalError
from proxy.http.replies import error_body
from proxy.relay.hooks import Asked, OtherRequest, RecordedResponse, RelayHooks
from proxy.relay.request import ModelRequest
from proxy.run.matching import Matcher
from proxy.run.player import Player
from proxy.run.samples import Samples
from proxy.settings import Settings

PASSING_STATUSES = frozenset({401, 402, 408, 429, *range(500, 1000)})
"""They tell of the account or the moment, not of the request."""
_CREDENTIAL_ROUTES = re.compile(r"(auth/)?keys(/.*)?")


@dataclass
class Heard:
    """The repeats of one request, and what each got, in order."""

    asked: list[Asked] = field(default_factory=list)
    responses: list[RecordedResponse] = field(default_factory=list)
    params: dict[tuple[str, ...], bytes] = field(default_factory=dict)
    """By the names in them, which can differ between repeats."""

    def record(self, turn: int) -> ReplyRecord:
        asked, response = self.asked[turn], self.responses[turn]._replace(source=None)
        if isinstance(asked, OtherRequest):
            return ReplyRecord(asked, turn, response)
        entry = replace(
            asked.unanswered(None, 0), params_text=self.params.get(asked.names), names=asked.names
        )
        return ReplyRecord(entry, turn, response)


class Recorder(RelayHooks):
    """The hooks of one run. All that recording and replaying ask of the relay is here.

    Only a replay has several terms. `records` are the cassette's, if there is one.
    """

    listening = True

    def __init__(
        self, settings: Settings, terms: Sequence[Terms], records: Collection[Record] | None
    ) -> None:
        self.sees_relayed = records is not None
        self._replaying = self.sees_relayed and settings.offline
        self._recording = self.sees_relayed and not settings.offline
        self._offline = settings.offline
        self._keep_params = settings.keep_params
        self._terms = terms[0]
        self._samples = Samples()
        has_choices = len(terms) > 1 or bool(terms[0].header_presets)
        self._matcher = Matcher(settings, terms, records or (), self._samples) if has_choices else None
        self._matched: set[Terms] = set()
        self._header_presets: set[str] = set()
        self._answered: set[bytes] = set()

        self.player = Player(records or ())
        self.heard: dict[RequestId, Heard] = defaultdict(Heard)
        self.vectors: set[bytes] = set()
        self.repeats = 0
        self.misses: Counter[str] = Counter()
        self.left_out: Counter[str] = Counter()

    def terms_used(self) -> set[Terms]:
        """Those that a later replay needs for this run's requests."""
        if self._matched:
            return self._matched
        meant = frozenset((value, presets.load(value)) for value in self._header_presets)
        return {replace(self._terms, header_presets=self._terms.header_presets | meant)}

    def adjust(self, request: ModelRequest) -> None:
        terms = self._terms
        if self._matcher:
            self._matched.add(terms := self._matcher.match(request))
        if terms.fresh_repeats:
            request.decision = self._samples.take(request.decision)
        if self._replaying:  # Whatever the request got when it was recorded, it gets again.
            request.plan = request.plan._replace(skip=None, max_age_ms=None)
            self.player.expect(request)
        elif self._recording:
            self._header_presets.update(request.http.headers.getall("X-Runic-Preset", ()))

    def used(self, keys: Iterable[bytes]) -> None:
        if self.sees_relayed:
            self.vectors.update(keys)

    def hit(self, decision: Decision, response: CachedResponse) -> None:
        source = response.miss_id or b""
        self.served(
            decision, RecordedResponse(200, response.content_type, response.body, source=source), None
        )

    def served(self, asked: Asked, response: RecordedResponse | None, params: bytes | None) -> None:
        if response is None or response.status in PASSING_STATUSES:
            self.left_out[f"{response.status if response else 'no whole reply'} for {name_of(asked)}"] += 1
            if isinstance(asked, Decision):
                self._samples.give_back(asked)
            return
        if isinstance(asked, OtherRequest) and _CREDENTIAL_ROUTES.fullmatch(asked.path):
            self.left_out[f"{name_of(asked)}, which deals in credentials"] += 1
            return
        if isinstance(asked, Decision) and response.source is not None:
            self.repeats += params is None and asked.key in self._answered
            self._answered.add(asked.key)
        if self._recording:
            heard = self.heard[request_id(asked)]
            heard.asked.append(asked)
            heard.responses.append(response)
            if params and self._keep_params and isinstance(asked, Decision):
                heard.params[asked.names] = params

    def answer_first(self, asked: Asked) -> RecordedResponse | None:
        return self.player.at_turn(asked) if self._replaying else None

    def answer_last(self, asked: Asked) -> RecordedResponse | None:
        return self.player.latest(asked) if self._replaying else None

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
