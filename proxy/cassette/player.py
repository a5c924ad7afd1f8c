"""Answers a run's requests from a cassette. Each request has a list of recorded replies, taken in order."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple

from proxy.cache.response import CachedResponse, choose
from proxy.cassette.calls import ANY, Call, clean_request, make_portable, relayed_entry, union
from proxy.cassette.cassette import Cassette
from proxy.cassette.secrets import Secrets, restore_secrets
from proxy.decision.aliases import alias_of
from proxy.decision.controls import PROVIDER_KEYS
from proxy.decision.matching import HiddenValues
from proxy.decision.policy import Plan, Reason
from proxy.decision.scope import public_query
from proxy.dialects.jsontext import parses
from proxy.relay.relayed import fingerprint
from proxy.relay.reply import Reply
from proxy.relay.request import RelayedRequest, Request
from proxy.util.rules import Rules
from storage.records import Alias, Entry


@dataclass
class Asked:
    """What the run's log does not say of one request."""

    session: str
    sample: int
    sample_named: bool
    numbered: bool
    """Whether its run gives each repeat of it a new sample."""
    rules: Rules
    relayed: Entry | None = None
    served: list[Call] = field(default_factory=list)
    """The cassette's calls that answered it: one, or some of its vectors, or none."""


class _Claim(IntEnum):
    """Why a recorded call may answer a request, the best reason first."""

    NEXT = 1
    AGAIN = 2
    """It is the good answer that this sample got before."""
    OTHER_SAMPLE = 3
    """It is unused, and was numbered under other rules."""
    LAST_RESORT = 4
    """The list has run out, and its last reply serves again."""


class _Keys(NamedTuple):
    """What finds a request, whatever its sample: as it is, and under the rules."""

    literal: bytes
    alias: Alias | None

    @classmethod
    def of(cls, entry: Entry, rules: Rules) -> "_Keys":
        entry = replace(entry, sample=0)
        return cls(entry.key, alias_of(entry, rules))

    @property
    def group(self) -> bytes:
        return self.alias.key if self.alias else self.literal


class Player:
    """The replay hook of one run. In a recording it serves only good answers; the rest are asked again."""

    def __init__(self, cassette: Cassette, secrets: Secrets, rules: Rules, *, offline: bool) -> None:
        self.asked: dict[int, Asked] = {}
        self._secrets = secrets
        self._rules = rules
        self._offline = offline
        self._options = options = cassette.options
        self._header_presets = union(options).header_presets
        self._mixed_repeats = offline and len({each.repeats for each in options}) > 1
        self._keys: dict[tuple[Call, Rules], _Keys] = {}
        self._indexes: dict[tuple[str, Rules], dict[bytes, list[tuple[int, Call]]]] = {}
        self._renewed: set[Hashable] = set()
        self._taken: dict[tuple[int, str], int] = {}
        """For each place in the cassette that has served a session, the sample that took it."""

        self._sessions: dict[str, list[tuple[int, Call]]] = defaultdict(list)
        calls = cassette.calls
        last = {call.slot: call.answer for call in calls if call.good}
        for place, call in enumerate(calls):
            if call.answer == last[call.slot] if call.good else offline:
                self._sessions[call.session].append((place, call))
        self._lacks_params = any(call.tree is None for call in calls)

    def group_of(self, call: Call) -> Hashable:
        """Identify a call's request under the run's rules."""
        return self._keys_of(call, self._rules).group

    def _keys_of(self, call: Call, rules: Rules) -> _Keys:
        if (call, rules) not in self._keys:
            self._keys[call, rules] = _Keys.of(call.with_params() if rules else call.entry, rules)
        return self._keys[call, rules]

    async def replay(self, request: Request) -> Reply | CachedResponse | None:
        """Answer a request, or one input of a batch, if the cassette can."""
        asked, params = self._note(request), await request.params()
        if self._offline:  # Whatever a request got when it was recorded, it gets again.
            request.plan = request.plan._replace(skip=None, max_age_ms=None)
        elif self._goes_to_store(request):
            return None
        for entry, found in self._readings(request, params):
            for rules in self._rule_sets(asked):
                keys = _Keys.of(entry, rules)
                for place, call in self._candidates(asked, entry, keys, rules):
                    slot = place, asked.session
                    before, self._taken[slot] = self._taken.get(slot), asked.sample
                    if response := await self._serve(request, call, keys, rules):
                        asked.served.append(call)
                        response = response.with_body(restore_secrets(response.body, found))
                        reply = Reply(call.status, response.content_type, response.body, call.broken)
                        return response if call.good else reply
                    if before is None:
                        del self._taken[slot]
        if self._offline:  # The 412 shows how it differs from what was recorded, and goes to a log.
            request.parsed_params = self._secrets.clean_params(params)[0]
        else:
            self._renewed.add((request.decision.key, request.decision.form))
        return None

    def _goes_to_store(self, request: Request) -> bool:
        """Once a recording has passed over the cassette's answer, the store has the one that counts."""
        decision, skip = request.decision, request.plan.skip
        if skip is Reason.REFRESH:
            self._renewed.add(decision.alias or decision.key)
        return bool(skip or self._renewed & {(decision.key, decision.form), decision.alias or decision.key})

    def _note(self, request: Request) -> Asked:
        if request.number not in self.asked:
            headers, decision = request.http.headers, request.decision
            provider_keys = re.findall(r':\s*"([^"]+)"', headers.get(PROVIDER_KEYS, ""))
            for key in (*(each.decode("latin-1") for each in request.controls.credentials), *provider_keys):
                self._secrets.add("own-key", key)
            named = headers.getall("X-Runic-Preset", ())
            recorded = (rules for value, rules in self._header_presets if value in named)
            self.asked[request.number] = Asked(
                decision.labels.session,
                decision.sample if decision.repeat is None else decision.repeat,
                "X-Runic-Sample" in headers,
                decision.repeat is not None,
                sum(recorded, request.controls.recipe.rules),
                request.relayed and next(self._relayed_readings(request)),
            )
        return self.asked[request.number]

    def _rule_sets(self, asked: Asked) -> list[Rules]:
        """A call without params can be found only under the very rules that it was recorded with."""
        others = [each.rules for each in self._options] if self._lacks_params and self._offline else []
        return list(dict.fromkeys([asked.rules, *others]))

    def _readings(self, request: Request, params: bytes) -> Iterator[tuple[Entry, list[str]]]:
        """Yield the request as it may have been recorded, with the secrets that were taken out of it."""
        if not request.relayed:
            unordered = request.decision.without_order() if self._offline else None  # For versions 1 and 2.
            for decision in filter(None, (request.decision, unordered)):
                entry = make_portable(decision.entry("", b"", 0, params))
                yield clean_request(entry, self._secrets)
                yield clean_request(entry, self._secrets, dummies=True)
                yield entry, []
        if request.relayed or request.target.dialect.media:  # It may have been recorded without --media.
            yield from ((entry, []) for entry in self._relayed_readings(request))

    def _relayed_readings(self, request: Request) -> Iterator[Entry]:
        labels, target, body = request.decision.labels, request.target, request.body
        cleaned = self._secrets.clean_params(body)[0] if parses(body) else body
        for session, sent in ((labels.session, cleaned), (labels.session, body), (ANY, body)):
            sha256 = fingerprint(sent, target.content_type)
            relayed = RelayedRequest(request.http.method, request.path, public_query(target.query), sha256)
            yield clean_request(relayed_entry(relayed, session, labels.upstream), self._secrets)[0]

    def _index(self, session: str, rules: Rules) -> dict[bytes, list[tuple[int, Call]]]:
        if (session, rules) not in self._indexes:
            index = self._indexes[session, rules] = defaultdict(list)
            for place, call in self._sessions[session]:
                keys = self._keys_of(call, rules)
                for key in {keys.literal, keys.group}:
                    index[key].append((place, call))
        return self._indexes[session, rules]

    def _claim_of(self, call: Call, taken_by: int | None, asked: Asked) -> _Claim | None:
        if taken_by is None and call.entry.sample == asked.sample:
            return _Claim.NEXT
        if taken_by == asked.sample:
            return _Claim.AGAIN if call.good else _Claim.LAST_RESORT
        if asked.numbered and taken_by is None and not call.sample_named:
            return _Claim.OTHER_SAMPLE
        # In a cassette of several --repeats values, the call may be from a run that had one answer for all.
        return _Claim.LAST_RESORT if asked.numbered and taken_by is not None and self._mixed_repeats else None

    def _candidates(self, asked: Asked, entry: Entry, keys: _Keys, rules: Rules) -> list[tuple[int, Call]]:
        """List the calls that may answer a request, the best first. Those for exactly its text come first."""
        index = self._index(entry.labels.session, rules)
        calls = {
            place: call
            for place, call in (*index.get(keys.literal, ()), *index.get(keys.group, ()))
            if call.entry.labels.upstream in (ANY, entry.labels.upstream)
            and (call.good or call.entry.form == entry.form)
        }
        in_turn = not all(call.good for call in calls.values())
        ranks = {}
        for place, call in calls.items():
            taken_by = self._taken.get((place, asked.session))
            if claim := self._claim_of(call, taken_by, asked):
                inexact = self._keys_of(call, rules).literal != keys.literal
                newest = () if in_turn else (call.entry.form != entry.form, -call.entry.created_ms)
                order = call.entry.sample, *newest, place if taken_by is None else -place
                ranks[place] = claim is _Claim.LAST_RESORT, inexact, claim, order
        return [(place, calls[place]) for place in sorted(ranks, key=ranks.__getitem__)]

    async def _serve(self, request: Request, call: Call, keys: _Keys, rules: Rules) -> CachedResponse | None:
        """Put a call's answer in the request's form, and check it against the text that rules hid."""
        decision, recorded = request.decision, self._keys_of(call, rules)
        alias = recorded.alias if keys.alias and recorded.literal != keys.literal else None
        if alias and keys.alias:
            hidden = HiddenValues.parse(keys.alias.hidden)
            hidden = hidden._replace(visible=decision.hidden.visible, hides_limit=decision.hidden.hides_limit)
            decision = decision._replace(hidden=hidden)
        response = await choose([call.entry], decision, request.plan if call.good else Plan(), alias)
        return response if isinstance(response, CachedResponse) else None
