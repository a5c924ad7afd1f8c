"""Follows one run: numbers its repeats, notes what it was served, and replays what the cache lacks."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from proxy import presets
from proxy.cassette.records import (
    EntryRecord,
    Record,
    RecordedResponse,
    ReplyRecord,
    RequestId,
    name_of,
    request_id,
)
from proxy.cassette.terms import Terms
from proxy.decision.decision import Decision
from proxy.relay.reply import CALLER_LEFT, Reply
from proxy.relay.request import RelayedRequest, Request
from proxy.relay.runs import RunHooks
from proxy.run.matching import Matcher
from proxy.run.player import Asked, Player
from proxy.run.samples import Samples
from proxy.settings import Settings
from proxy.util.units import now_ms
from storage.ids import new_id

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
        if isinstance(asked, RelayedRequest):
            return ReplyRecord(asked, turn, response)
        entry = replace(
            asked.unanswered(None, 0), params_text=self.params.get(asked.names), names=asked.names
        )
        return ReplyRecord(entry, turn, response)


class Recorder(RunHooks):
    """The hooks of one run. All that recording and replaying ask of the relay is here.

    Only a replay has several terms. `records` are the cassette's, if there is one.
    """

    def __init__(
        self, settings: Settings, terms: Sequence[Terms], records: Collection[Record] | None
    ) -> None:
        run_id = new_id(now_ms()).hex()
        super().__init__(run_id, run_id[-8:])
        self._stored = {record.entry.key for record in records or () if isinstance(record, EntryRecord)}
        self.reads_relayed_bodies = records is not None
        self._replaying = self.reads_relayed_bodies and settings.offline
        self._recording = self.reads_relayed_bodies and not settings.offline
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

    def begin(self, request: Request) -> None:
        if request.relayed:
            return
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

    def finished(self, request: Request, reply: Reply) -> None:
        asked, source = request.relayed or request.decision, None
        if reply.refusal and reply.status == 412 and self._offline:
            self.misses[reply.refusal.message] += 1
        elif reply.body is None or reply.status == CALLER_LEFT or (reply.refusal and reply.status != 412):
            self._served(asked, None, None)
        elif not self._replaying or reply.keys:
            if reply.keys:
                self.vectors.update(reply.keys)
                whole = list(reply.keys) == [request.decision.key] or not request.controls.per_input
                source = (
                    whole and reply.event and (reply.event.id if reply.answers else reply.event.miss_id)
                ) or b""
            response = RecordedResponse(reply.status, reply.content_type, reply.body, reply.broken, source)
            self._served(asked, response, None if reply.result == "hit" else request.parsed_params)

    def _served(self, asked: Asked, response: RecordedResponse | None, params: bytes | None) -> None:
        if response is None or response.status in PASSING_STATUSES:
            self.left_out[f"{response.status if response else 'no whole reply'} for {name_of(asked)}"] += 1
            if isinstance(asked, Decision):
                self._samples.give_back(asked)
            return
        if isinstance(asked, RelayedRequest) and _CREDENTIAL_ROUTES.fullmatch(asked.path):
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

    async def replay(self, request: Request) -> Reply | None:
        if not self._replaying:
            await request.params()
            return None
        asked = request.relayed or request.decision
        played = self.player.at_turn(asked) or (
            request.decision.key not in self._stored and self.player.latest(asked)
        )
        return Reply(*played[:4]) if played else None
