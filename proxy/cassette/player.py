"""Answers a run's requests from a cassette. It notes each request, for the recording to be merged."""

import itertools
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from msgspec import structs

from proxy.cache.response import CachedResponse, make_response, suits_follow_ups
from proxy.cassette.calls import ANY, RecordedCall, clean_request, make_portable, relayed_entry
from proxy.cassette.cassette import Cassette
from proxy.cassette.order import MatchKeys, ReplayOrder, ReplayQuery
from proxy.cassette.secrets import Secrets, restore_secrets
from proxy.decision.controls import PROVIDER_KEYS
from proxy.decision.matching import HiddenValues
from proxy.decision.policy import Plan, Reason
from proxy.decision.scope import public_query
from proxy.dialects.apis.responses import forgotten_id
from proxy.dialects.jsontext import parses
from proxy.relay.relayed import fingerprint
from proxy.relay.reply import Reply
from proxy.relay.request import RelayedRequest, Request
from proxy.util.rules import Rules
from storage.records import Entry


@dataclass
class RequestNote:
    """What the run's log does not say of one request."""

    session: str
    query: ReplayQuery
    sample_named: bool
    relayed: Entry | None
    served: list[RecordedCall] = field(default_factory=list)
    """The cassette's calls that answered it: one, or some of its vectors, or none."""


class Player:
    """The replay hook of one run. In a recording it serves only good answers; the rest are asked again."""

    def __init__(self, cassette: Cassette, secrets: Secrets, rules: Rules, *, offline: bool) -> None:
        self.asked: dict[int, RequestNote] = {}
        self._secrets = secrets
        self._rules = rules
        self._offline = offline
        self._header_presets = cassette.merged_options.header_presets
        self._mixed_repeats = offline and len({each.repeats for each in cassette.options}) > 1
        self._keys: dict[tuple[RecordedCall, Rules], MatchKeys] = {}
        self._orders: dict[tuple[str, Rules], ReplayOrder] = {}
        self._renewed: set[Hashable] = set()
        self._taken: dict[RecordedCall, int] = {}
        self._sessions: dict[str, list[RecordedCall]] = defaultdict(list)
        forgotten = _find_forgotten_ids(cassette.calls)
        for call in cassette.calls:
            if offline or (call.good and not (call.miss and call.miss.generation_id in forgotten)):
                self._sessions[call.session].append(call)
        # A call without params can be found only under the very rules that it was recorded with.
        lacks_params = offline and any(call.tree is None for call in cassette.calls)
        self._recorded_rules = [each.rules for each in cassette.options if lacks_params]

    def keys_of(self, call: RecordedCall, rules: Rules | None = None) -> MatchKeys:
        """Work out a call's keys under these rules, or else under the run's."""
        rules = self._rules if rules is None else rules
        if (call, rules) not in self._keys:
            self._keys[call, rules] = MatchKeys.of(call.with_params() if rules else call.entry, rules)
        return self._keys[call, rules]

    async def replay(self, request: Request) -> Reply | CachedResponse | None:
        """Answer a request, or one input of a batch, if the cassette can."""
        params, decision = await request.params(), request.decision
        self._note_credentials(request)
        variants = self._list_variants(request, params)
        first = next(variants)
        asked = self._note_request(request, first[0])
        if self._offline:  # Whatever a request got when it was recorded, it gets again.
            request.plan = structs.replace(request.plan, skip=None, max_age_ms=None)
        elif self._goes_to_store(request):
            return None
        named = request.http.headers.getall("X-Runic-Preset", ())
        presets = (rules for value, rules in self._header_presets if value in named)
        rule_sets = dict.fromkeys([sum(presets, request.controls.recipe.rules), *self._recorded_rules])
        for entry, secrets in itertools.chain([first], variants):
            for rules in rule_sets:
                if response := await self._take(request, asked, entry, rules):
                    call = asked.served[-1]
                    body = restore_secrets(response.body, response.content_type, secrets)
                    if call.good:
                        return structs.replace(response, body=body)
                    return Reply(call.status, response.content_type, body, call.broken)
        if self._offline:  # The 412 shows how it differs from what was recorded, and goes to a log.
            request.parsed_params = self._secrets.clean_params(params)[0]
        else:
            self._renewed.add((decision.key, decision.form))
        return None

    def _goes_to_store(self, request: Request) -> bool:
        """Tell whether a recording skips the cassette. After a miss or a refresh, the store counts."""
        decision, skip = request.decision, request.plan.skip
        if skip is Reason.REFRESH:
            self._renewed.add(decision.alias or decision.key)
        return bool(skip or self._renewed & {(decision.key, decision.form), decision.alias or decision.key})

    def _note_credentials(self, request: Request) -> None:
        provider_keys = re.findall(r':\s*"([^"]+)"', request.http.headers.get(PROVIDER_KEYS, ""))
        for key in (*(each.decode("latin-1") for each in request.controls.credentials), *provider_keys):
            self._secrets.add("own-key", key)

    def _note_request(self, request: Request, entry: Entry) -> RequestNote:
        decision, named = request.decision, "X-Runic-Sample" in request.http.headers
        sample = decision.sample if decision.repeat is None else decision.repeat
        query = ReplayQuery.of(replace(entry, sample=sample), numbered=decision.repeat is not None)
        asked = RequestNote(entry.labels.session, query, named, request.relayed and entry)
        return self.asked.setdefault(request.number, asked)

    def _list_variants(self, request: Request, params: bytes) -> Iterator[tuple[Entry, list[str]]]:
        """Yield the request as it may have been recorded, with the secrets that were taken out of it."""
        if not request.relayed:
            for decision in filter(None, (request.decision, request.decision.without_order())):
                entry = make_portable(decision.entry("", b"", 0, params))
                yield clean_request(entry, self._secrets)
                yield clean_request(entry, self._secrets, dummies=True)
                yield entry, []
        if request.relayed or request.target.dialect.media:  # It may have been recorded without --media.
            yield from ((entry, []) for entry in self._list_relayed_variants(request))

    def _list_relayed_variants(self, request: Request) -> Iterator[Entry]:
        labels, target, body = request.decision.labels, request.target, request.body
        cleaned = self._secrets.clean_params(body)[0] if parses(body) else body
        for session, sent in ((labels.session, cleaned), (labels.session, body), (ANY, body)):
            sha256 = fingerprint(sent, target.content_type)
            relayed = RelayedRequest(request.http.method, request.path, public_query(target.query), sha256)
            yield clean_request(relayed_entry(relayed, session, labels.upstream), self._secrets)[0]

    async def _take(
        self, request: Request, asked: RequestNote, entry: Entry, rules: Rules
    ) -> CachedResponse | None:
        """Serve the best call that fits one variant of the request, and note that it is taken."""
        session, taken, keys = entry.labels.session, self._taken, MatchKeys.of(entry, rules)
        if (session, rules) not in self._orders:
            keys_of = partial(self.keys_of, rules=rules)
            self._orders[session, rules] = ReplayOrder(self._sessions[session], keys_of)
        query = ReplayQuery.of(replace(entry, sample=asked.query.sample), numbered=asked.query.numbered)
        order = self._orders[session, rules]
        for call in order.candidates(
            query, keys.group, taken, one_serves_all=self._mixed_repeats and query.numbered
        ):
            was_free, taken[call] = call not in taken, query.sample  # Before a parallel request can take it.
            if response := await _fit_answer(request, keys, call, self.keys_of(call, rules), order):
                asked.served.append(call)
                return response
            if was_free:
                del taken[call]
        return None


def _find_forgotten_ids(calls: Iterable[RecordedCall]) -> set[str]:
    """List the stored responses that a recorded error says the upstream no longer has."""
    errors = (call.with_params() for call in calls if call.status >= 400)
    return {found for entry in errors if (found := forgotten_id(entry.params_text or b"", entry.body))}


async def _fit_answer(
    request: Request, keys: MatchKeys, call: RecordedCall, recorded: MatchKeys, order: ReplayOrder
) -> CachedResponse | None:
    """Put a call's answer in the request's form, and check it against the text that rules hid."""
    decision, alias = request.decision, None
    if keys.alias and recorded.literal != keys.literal:
        alias, own = recorded.alias, decision.hidden
        hidden = structs.replace(
            HiddenValues.parse(keys.alias.hidden), visible=own.visible, hides_limit=own.hides_limit
        )
        decision = structs.replace(decision, hidden=hidden)
    response = await make_response([call.entry], decision, request.plan if call.good else Plan(), alias)
    if not isinstance(response, CachedResponse):
        return None
    if alias and not await suits_follow_ups(response, alias, decision, order.find_follow_ups):
        return None
    # Versions 1 and 2 did not keep the order of a schema's properties. A recording goes by their answer's.
    must_check = not request.plan.ban and decision.without_order() and '"order":' not in call.entry.context
    follows_order = partial(request.target.dialect.follows_order, response.body, response.content_type)
    return None if must_check and not follows_order(decision.traits) else response
