"""Replays the replies that only a cassette keeps, each at its turn."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from proxy.cassette.records import Record, RecordedResponse, ReplyRecord, RequestId, request_id
from proxy.decision.decision import Decision
from proxy.dialects import DIALECTS
from proxy.relay.relayed import fingerprint
from proxy.relay.request import RelayedRequest, Request

Asked = Decision | RelayedRequest


def _with_own_names(record: ReplyRecord, asked: Asked) -> RecordedResponse | None:
    """The reply with the request's names in place of the recorded ones. None if that cannot be done."""
    recorded, _, response = record
    if (
        isinstance(asked, RelayedRequest)
        or isinstance(recorded, RelayedRequest)
        or recorded.names == asked.names
    ):
        return response
    if len(recorded.names) != len(asked.names):
        return None
    mapping = dict(zip(recorded.names, asked.names, strict=True))
    body = DIALECTS[asked.labels.route].rename(response.body, response.content_type, mapping)
    return None if body is None else response._replace(body=body)


class Player:
    """Counts the repeats of each request, and knows what each got when it was recorded."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._kept: dict[RequestId, dict[int, ReplyRecord]] = defaultdict(dict)
        for record in records:
            if isinstance(record, ReplyRecord):
                self._kept[request_id(record.asked)][record.turn] = record
        self._as_relayed: dict[bytes, RelayedRequest] = {}
        self.turns: Counter[RequestId] = Counter()
        self.played = 0

    def expect(self, request: Request) -> None:
        """A request for media may have been recorded while its route was only relayed."""
        if (target := request.target).dialect.media:
            body_sha256 = fingerprint(request.body, target.content_type)
            self._as_relayed[request.decision.key] = RelayedRequest(
                "POST", target.dialect.route, target.query, body_sha256
            )

    def at_turn(self, asked: Asked) -> RecordedResponse | None:
        """What this repeat of the request got, if that is not in the cache."""
        slot = request_id(asked)
        turn = self.turns[slot]
        self.turns[slot] += 1
        return self._play(asked, self._kept[slot].get(turn))

    def latest(self, asked: Asked) -> RecordedResponse | None:
        """The last reply that the request ever got."""
        turns = self._kept[request_id(asked)]
        if not turns and isinstance(asked, Decision) and (relayed := self._as_relayed.get(asked.key)):
            return self.at_turn(relayed) or self.latest(relayed)
        return self._play(asked, turns[max(turns)] if turns else None)

    def _play(self, asked: Asked, record: ReplyRecord | None) -> RecordedResponse | None:
        response = record and _with_own_names(record, asked)
        self.played += response is not None
        return response
