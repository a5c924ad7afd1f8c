"""Finds the flags that would have turned the newest misses into hits, and what those misses cost.

Requests that could be the same call of several runs are grouped. Comparing neighbours in a group proposes
flags. Each proposal is then tried on the whole group, which both counts its hits and rules out a wrong one.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, NamedTuple

from proxy import presets
from proxy.decision.signature import canonical
from proxy.dialects.apis.embeddings import EMBEDDINGS, inputs_of
from proxy.explain.conversations import History, Linker, Turn, history_of, question_of, without_answers
from proxy.explain.differences import dump_exact
from proxy.explain.kept_requests import KeptRequest, SearchExtent, match_fields
from proxy.explain.offers import CLIENT_MADE, PER_INPUT, TEXT_FIELDS, Offer, flags_of, with_offers
from proxy.explain.rule_search import compare, find_objection, merges_different_requests, preset_rules
from proxy.explain.volatile_text import ROUGH_PATTERNS
from proxy.util.offload import with_rests
from proxy.util.rules import Rules
from proxy.util.units import usd
from storage.records import Entry

LISTED = 20
PROPOSERS = 12
"""How many of a group's newest requests propose flags."""
NEIGHBOURS = 3
"""How many earlier requests each of them is compared with."""

_IGNORE_IDS = Rules(ignore=CLIENT_MADE)

Offers = tuple[Offer, ...]


class Spend(NamedTuple):
    """What some misses cost."""

    misses: int = 0
    tokens: int = 0
    cost_nano_usd: int = 0

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> "Spend":
        """Add up entries, counting once those that one call made."""
        paid = {entry.miss_id or id(entry): entry.usage for entry in entries}.values()
        return cls(len(paid), sum(usage.tokens for usage in paid), sum(usage.cost_nano_usd for usage in paid))

    def json(
        self, misses: str = "misses", tokens: str = "tokensSpent", cost: str = "costUsd"
    ) -> dict[str, Any]:
        return {misses: self.misses, tokens: self.tokens, cost: usd(self.cost_nano_usd)}


@dataclass
class Suggestion:
    """Flags that would have turned some misses into hits."""

    offers: Offers
    missed: list[Entry] = field(default_factory=list)
    following: list[Entry] = field(default_factory=list)
    """The later turns of the conversations that parted at those misses."""
    # For `--embeddings per-input` alone. Rules reach back, so they cost no stored answer.
    inputs: int = 0
    inputs_repeated: int = 0
    invalidated: Spend = field(default_factory=Spend)
    invalidated_hits: int = 0

    @property
    def flag(self) -> str:
        return flags_of(self.offers)

    @property
    def what(self) -> str:
        *others, last = dict.fromkeys(offer.what for offer in self.offers)
        return f"{', '.join(others)} and {last}" if others else last

    @property
    def paths(self) -> tuple[str, ...]:
        """The fields to ignore, if that is all that it takes."""
        ignores_only = all(offer.option == "ignore" for offer in self.offers)
        return tuple(offer.value for offer in self.offers) if ignores_only else ()

    def json(self) -> dict[str, Any]:
        values = [offer.json() for offer in self.offers if offer.stored or offer.sent]
        common = {**Spend.of(self.missed).json(), "flag": self.flag, "values": values}
        if self.paths:
            return {"paths": self.paths, **common}
        return {
            **common,
            **Spend.of(self.following).json("followingMisses", "followingTokensSpent", "followingCostUsd"),
            "invalidates": self.invalidated.json("entries") | {"hits": self.invalidated_hits},
            "what": self.what,
            "example": max(reversed(self.missed), key=lambda entry: entry.created_ms).signature,
            **({"inputs": self.inputs, "inputsRepeated": self.inputs_repeated} if self.inputs else {}),
        }


class Advice(NamedTuple):
    """The suggestions for a store, dearest first."""

    suggestions: list[Suggestion]
    extent: SearchExtent

    @property
    def field_suggestions(self) -> list[Suggestion]:
        return [each for each in self.suggestions if each.paths][:LISTED]

    @property
    def rules(self) -> list[Suggestion]:
        return [each for each in self.suggestions if not each.paths][:LISTED]

    def json(self) -> dict[str, Any]:
        return {
            "suggestions": [suggestion.json() for suggestion in self.field_suggestions],
            "rules": [suggestion.json() for suggestion in self.rules],
            **self.extent.json(),
        }


def _history(request: KeptRequest) -> History:
    return history_of(request.view(request.rules))


@dataclass(slots=True, eq=False)
class KeptTurn(Turn):
    """A stored request, in its place among the conversations."""

    request: KeptRequest


def link_turns(oldest_first: Sequence[KeptRequest]) -> list[KeptTurn]:
    """Link stored requests. Hits leave no entry, so a rerun shows as a later branch of the earlier run."""
    linker, turns = Linker(), list(map(KeptTurn, oldest_first))
    for turn in with_rests(turns):
        entry, labels = turn.request.entry, turn.request.entry.labels
        group = labels.scope, labels.intent, labels.session, entry.sample
        linker.add(turn, turn.request.memoise(_history), entry.generation_id, group)
    return turns


def rough_hash(request: KeptRequest, rules: Rules) -> int:
    """Hash the question, less what these or any new rules could hide, to find requests worth comparing."""
    view = request.view(rules + preset_rules() + Rules(CLIENT_MADE, mask=ROUGH_PATTERNS))
    return hash(dump_exact([view[name] for name in view if name in TEXT_FIELDS]))


def _question_hash(request: KeptRequest) -> int:
    return hash(tuple(question_of(request.params())))


def _offers_to_match(sent: KeptRequest, stored: KeptRequest, rules: Rules | None = None) -> Offers:
    found = compare(stored, sent, rules)
    return tuple(found.offers) if found.would_hit else ()


def _without_answers(request: KeptRequest) -> KeptRequest:
    """Blank the model's turns, which after a hit would have been the stored ones."""
    return KeptRequest.of(request.entry, canonical(without_answers(request.params())))


def _offers_without_answers(sent: KeptRequest, stored: KeptRequest) -> Offers:
    """Return the offers for a later turn of two runs. Its ids are the model's, so none is ignored."""
    return _offers_to_match(_without_answers(sent), _without_answers(stored), sent.rules + _IGNORE_IDS)


def _later_pairs(turn: KeptTurn, other: KeptTurn) -> list[tuple[KeptRequest, KeptRequest]]:
    pairs = zip(turn.later_turns(), other.later_turns(), strict=False)
    return [(sent.request, stored.request) for sent, stored in pairs]


def _answers_serve(
    stored: KeptRequest, sent: KeptRequest, later: list[tuple[KeptRequest, KeptRequest]], rules: Rules
) -> bool:
    """Check the stored answer, and those of the later turns for as long as the two runs stay equal."""
    if find_objection(stored, sent, rules):
        return False
    rules += _IGNORE_IDS
    for pair in later[:LISTED]:
        sent, stored = map(_without_answers, pair)
        if stored.key(rules) != sent.key(rules):
            break
        if find_objection(stored, sent, rules):
            return False
    return True


def is_batch(request: KeptRequest) -> bool:
    """Tell whether `--embeddings per-input` would split this request."""
    ignores_input = any(pointer.split("/")[1] in ("input", "*") for pointer in request.rules.ignore)
    whole = request.entry.labels.route == EMBEDDINGS.route and request.entry.share is None
    return whole and request.takes_rules and not ignores_input


def _input_hashes(request: KeptRequest) -> list[int]:
    params = request.params()
    others = repr(params | {"input": None})
    return [hash((others, repr(item))) for item in inputs_of(params) or ()]


def _options_in_force(rules: Rules, *, per_input: bool) -> set[str]:
    """Name each option that these settings show to be in force."""
    own = {*rules.ignore, *rules.preset_ignore, *rules.mask, *rules.rename}
    named = {presets.preset_of(rule) or "" for rule in (*rules.mask, *rules.rename)}
    return own | named | ({PER_INPUT.value} if per_input else set())


class Adviser:
    """Works out the suggestions for some requests, which are given oldest first."""

    def __init__(self, requests: Sequence[KeptRequest], rules: Rules, per_input: bool) -> None:
        self._turns = link_turns(requests)
        self._flags = _options_in_force(rules, per_input=per_input)
        self._last_used = {
            (*request.entry.labels[:2], option): request.entry.position
            for request in requests
            if request.entry.position
            for option in _options_in_force(request.rules, per_input=request.entry.share is not None)
        }
        self._proposals: list[tuple[list[KeptTurn], list[Offers]]] = []

    def _not_yet_used(self, offers: Offers, missed: Entry) -> Offers:
        """Keep the offers that neither the server's flags nor a later request's headers have taken up."""
        used = ((o, self._last_used.get((*missed.labels[:2], o.value), 0)) for o in offers)
        return tuple(o for o, last in used if o.value not in self._flags and not 0 < missed.position < last)

    def _groups(self) -> Iterator[list[KeptTurn]]:
        """Group the turns that could be one turn of several runs."""
        places: dict[Hashable, list[KeptTurn]] = defaultdict(list)
        for turn in with_rests(self._turns):
            if (request := turn.request).takes_rules:
                setting = request.entry.labels[:2], dump_exact(match_fields(request.entry))
                places[setting, len(request.memoise(_history).prefixes)].append(turn)
        for place in places.values():
            groups: dict[int, list[KeptTurn]] = defaultdict(list)
            if not all(turn.is_first_branch for turn in place[1:]):
                # Rules reach back, so the earlier requests may have been stored without them.
                rules = sum({turn.request.rules for turn in place}, Rules())
                for turn in with_rests(place):
                    groups[turn.request.memoise(rough_hash, rules)].append(turn)
            yield from (group for group in groups.values() if len(group) > 1)

    def _propose(self, turn: KeptTurn, earlier: Sequence[KeptTurn]) -> Iterator[Offers]:
        """Yield what lets a turn follow an earlier run, and what lets it follow that run as far as it can."""
        sent = turn.request
        question = sent.memoise(_question_hash)
        same = [each for each in earlier if each.request.memoise(_question_hash) == question]
        for other in dict.fromkeys([*same[: -NEIGHBOURS - 1 : -1], *earlier[: -NEIGHBOURS - 1 : -1]]):
            if offers := sent.memoise(_offers_to_match, other.request):
                yield offers
                yield from ((offer,) for offer in offers if offer.option == "ignore")
                pairs = _later_pairs(turn, other)
                while pairs and not (later := pairs[-1][0].memoise(_offers_without_answers, pairs[-1][1])):
                    del pairs[len(pairs) // 2 :]
                if pairs:
                    yield tuple(dict.fromkeys(offers + later))
                return

    def propose(self) -> set[KeptRequest]:
        """Gather proposals, and return the requests whose answers are needed to try them."""
        needed: set[KeptRequest] = set()
        for group in self._groups():
            partings = [n for n, turn in enumerate(group) if n and not turn.is_first_branch][-PROPOSERS:]
            found = dict.fromkeys(
                each for n in with_rests(partings) for each in self._propose(group[n], group[:n])
            )
            hiding = [offers for offers in found if not Suggestion(offers).paths]
            # A miss is put down to as few fields as it takes, and gets the rules that reach furthest.
            ignoring = sorted((offers for offers in found if offers not in hiding), key=len)
            self._proposals.append((group, ignoring + sorted(hiding, key=len, reverse=True)))
            if hiding:
                needed.update(t.request for turn in group for t in (turn, *turn.later_turns()))
        return needed

    def _would_be_hits(self, group: list[KeptTurn], offers: Offers) -> Iterator[tuple[KeptTurn, int]]:
        """Yield the turns that the offers would have made hits, each with how many of its later turns too."""
        requests = [turn.request for turn in group]
        has_mask = any(offer.option == "mask" for offer in offers)
        if has_mask and merges_different_requests(requests, requests[-1].rules, offers):
            return
        latest: dict[Hashable, KeptTurn] = {}
        rules = with_offers(requests[-1].rules, offers)
        for turn, sent in with_rests(zip(group, requests, strict=True)):
            other = latest.get(key := sent.key(rules))
            latest[key] = turn
            if other is None or turn.is_first_branch or sent.entry.replaces:
                continue
            stored, later = other.request, _later_pairs(turn, other)
            if stored.key(sent.rules) != sent.key(sent.rules) and _answers_serve(stored, sent, later, rules):
                equal = takewhile(lambda pair: pair[0].key(rules) == pair[1].key(rules), later)
                yield turn, len(list(equal)) if Suggestion(offers).paths else 0

    def _suggest_per_input(self) -> Suggestion:
        """Find the batches of embeddings that paid again for inputs of earlier ones."""
        suggestion = Suggestion((PER_INPUT,))
        embedded: dict[Hashable, set[int]] = defaultdict(set)
        for request in with_rests(turn.request for turn in self._turns if is_batch(turn.request)):
            entry, inputs = request.entry, request.memoise(_input_hashes)
            earlier = embedded[entry.labels[:2], entry.labels.session, entry.sample, entry.context]
            repeated = sum(each in earlier for each in inputs)
            earlier.update(inputs)
            if repeated and not entry.replaces and self._not_yet_used(suggestion.offers, entry):
                suggestion.missed.append(entry)
                suggestion.inputs += len(inputs)
                suggestion.inputs_repeated += repeated
        return suggestion

    def try_proposals(self, answered: dict[KeptRequest, KeptRequest]) -> list[Suggestion]:
        for turn in self._turns:
            turn.request = answered.get(turn.request, turn.request)
        suggestions: dict[Offers, Suggestion] = {}
        for group, proposals in self._proposals:
            counted: set[KeptTurn] = set()
            for offers in proposals:
                for turn, hits in self._would_be_hits(group, offers):
                    if turn in counted:
                        continue
                    counted.add(turn)
                    entry = turn.request.entry
                    if lacking := self._not_yet_used(offers, entry):
                        suggestion = suggestions.setdefault(lacking, Suggestion(lacking))
                        later = [each.request.entry for each in turn.later_turns()]
                        suggestion.missed += [entry, *later[:hits]]
                        suggestion.following += later[hits:]
        found = (*suggestions.values(), self._suggest_per_input())
        return sorted((each for each in found if each.missed), key=_rank)


def _rank(suggestion: Suggestion) -> tuple[int, int, int, str]:
    spend = Spend.of(suggestion.missed + suggestion.following)
    return -spend.cost_nano_usd, -spend.tokens, -spend.misses, suggestion.flag
