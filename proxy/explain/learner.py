"""Learns rules by pairing each request of a rerun with one of the recorded run."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from proxy import limits
from proxy.decision.aliases import RuleRecord, folders_of
from proxy.decision.rules import places
from proxy.decision.rules.strings import Strings
from proxy.decision.signature import canonical
from proxy.dialects.names import UnescapedText
from proxy.explain.differences import find_differences, place_changes
from proxy.explain.kept_requests import KeptRequest
from proxy.explain.nearest import find_nearest, shortlist_requests
from proxy.explain.offers import Offer, with_offers
from proxy.explain.rule_search import (
    Comparison,
    adapted_answer,
    compare,
    find_objection,
    list_hidden_constants,
    merges_different_requests,
)
from proxy.explain.suggestions import rough_hash
from proxy.explain.volatile_text import ANY_FOLDERS, Kind, another_moment, shows_clock, tokeniser
from proxy.util.rules import Rules, join_rule, split_rule

ANOTHER_FOLDER = "/some/other-folder"
_MASKED_KINDS = [kind for kind in Kind if not kind.is_name]
_SET_BY_RUN_FLAGS = ("upstream", "sample", "session", "form")
"""Set by the flags of a run, which `learn` need not repeat. An answer's form can be converted."""


class MismatchError(Exception):
    """A request differs from the recorded ones in more than a rule may hide."""

    def __init__(self, found: Comparison | None) -> None:
        self.found = found
        """How it compares with the nearest of them. None if none is left."""


def _as_renames(offer: Offer) -> list[Offer]:
    """Return the rules to use in place of one, where an answer repeats its text or a part of it."""
    if offer.option == "mask" and not offer.forgotten:
        return [replace(offer, option="rename")]
    if offer.what == Kind.TEMPORARY_PATH and ANY_FOLDERS in offer.value:
        pattern, place = split_rule(offer.value)
        name = join_rule(f"/({pattern.removeprefix(ANY_FOLDERS)})", place)
        stored, sent = (path.rpartition("/")[2] for path in (offer.stored, offer.sent))
        return [offer, Offer("rename", name, Kind.ID, stored, sent)]
    return [offer]


def _replace_texts(params: bytes, swaps: dict[str, str]) -> bytes:
    """Replace texts in canonical JSON, where they are not part of a longer number or name."""
    written = {canonical(real)[1:-1]: canonical(made_up)[1:-1] for real, made_up in swaps.items()}
    longest_first = b"|".join(map(re.escape, sorted(written, key=len, reverse=True)))
    alone = rb"(?:(?<!\d)|(?<=\\u....))(?:%b)(?![a-z\d])" % longest_first
    return re.sub(alone, lambda found: written[found[0]], params)


class Learner:
    """Holds the recorded requests, with their answers, and the rules that have been learned so far."""

    def __init__(self, recorded: Sequence[KeptRequest], rules: Rules) -> None:
        self._given = rules
        self._unused = dict.fromkeys(recorded)
        self._alike: dict[int, list[KeptRequest]] = defaultdict(list)
        for request in recorded:
            self._alike[rough_hash(request, rules)].append(request)
        self._pairs: list[tuple[KeptRequest, KeptRequest]] = []
        self._foreseen: list[tuple[KeptRequest, KeptRequest]] = []
        self._too_wide: set[str] = set()
        self._readings: dict[str, list[str]] = {}
        self.offers: list[Offer] = []
        self.rules = rules
        self.warnings: dict[str, str] = {}
        """By their subject, of which only the first counts."""

    @property
    def unused(self) -> int:
        return len(self._unused)

    def _accept(self, offers: Sequence[Offer]) -> None:
        self.offers = list(dict.fromkeys(offers))
        self.rules = with_offers(self._given, self.offers)

    def answer(self, sent: KeptRequest) -> tuple[KeptRequest, bytes]:
        """Find the recorded request for this one, and fit its answer to it. Raises MismatchError."""
        stored = self._pair(sent)
        if not (sent.takes_rules and stored.entry.body):
            return stored, stored.entry.body
        answer = adapted_answer(stored, sent, self.rules)
        self._learn_future_changes(stored, sent, answer)
        return stored, answer

    def _pair(self, sent: KeptRequest) -> KeptRequest:
        """Find the recorded request whose answer serves, and learn what that takes."""
        for stored in self._candidates(sent):
            if (found := self._compare(stored, sent)).serves:
                self._accept(found.offers)
                self._unused.pop(stored, None)
                self._pairs.append((stored, sent))
                return stored
        match = find_nearest(sent, list(self._unused))
        raise MismatchError(match and self._compare(match.request, sent))

    def _candidates(self, sent: KeptRequest) -> Iterator[KeptRequest]:
        """Yield the unused requests that are equal already, then the least changed, then a used equal one."""
        key, alike = sent.key(self.rules), self._alike.get(rough_hash(sent, self._given), [])
        unused = [each for each in alike if each in self._unused]
        session, sample = sent.entry.labels.session, sent.entry.sample
        unused.sort(key=lambda each: (each.entry.labels.session != session, each.entry.sample != sample))
        yield from (each for each in unused if each.memoise(KeptRequest.key, self.rules) == key)
        near = shortlist_requests(sent.text, unused or list(self._unused))
        view = sent.view(self.rules)
        differences = {each: find_differences(each.view(self.rules), view) for each in near}
        yield from sorted(near, key=lambda each: len(list(place_changes(differences[each]))))
        yield from (each for each in alike if each.memoise(KeptRequest.key, self.rules) == key)

    def _compare(self, stored: KeptRequest, sent: KeptRequest) -> Comparison:
        """Compare two requests. If the stored answer serves, the offers include those learned before."""
        found = compare(stored, sent, self.rules, rerun=True, too_wide=self._too_wide)
        found.other = [each for each in found.other if each.steps[0] not in _SET_BY_RUN_FLAGS]
        if found.unexplained or found.other:
            return found
        offers = [*self.offers, *found.offers]
        if found.objection and not (offers := self._with_renames(stored, sent, offers)):
            return found
        return replace(found, offers=offers, objection=self._object_to(offers))

    def _object_to(self, offers: Sequence[Offer]) -> str:
        """Say why these rules must not be learned together, or return ""."""
        if len({*offers, *self._given.mask, *self._given.rename}) > limits.MAX_PATTERNS:
            return f"it would take more than {limits.MAX_PATTERNS} rules"
        if new := [offer for offer in offers if offer not in self.offers and offer.what != Kind.DURATION]:
            groups = (group for group in self._alike.values() if len(group) > 1)
            if any(merges_different_requests(group, self.rules, new, one_run=True) for group in groups):
                return "it would give one answer to different requests of the recorded run"
        return ""

    def _with_renames(self, stored: KeptRequest, sent: KeptRequest, offers: list[Offer]) -> list[Offer]:
        """Make as few rules stronger as it takes to rewrite the answer. Empty if that cannot be done."""

        def renaming(chosen: set[Offer]) -> list[Offer]:
            return [each for offer in offers for each in (_as_renames(offer) if offer in chosen else [offer])]

        def serves(chosen: set[Offer]) -> bool:
            return not find_objection(stored, sent, with_offers(self._given, renaming(chosen)))

        possible = [offer for offer in offers if _as_renames(offer) != [offer]]
        if alone := next((offer for offer in possible if serves({offer})), None):
            return renaming({alone})
        chosen = set(possible)
        for offer in possible:
            if serves(chosen - {offer}):
                chosen.remove(offer)
        return renaming(chosen) if serves(chosen) else []

    def _learn_future_changes(self, stored: KeptRequest, sent: KeptRequest, answer: bytes) -> None:
        """Learn rules for the day's date and the working folder, which this rerun cannot show to change.

        The request is compared with a copy of itself as it would be on another day, and in another folder.
        """
        answered = replace(sent.entry, body=answer, content_type=stored.entry.content_type)
        today = KeptRequest(answered, sent.text)
        folders = folders_of(sent.entry) if folders_of(stored.entry) else ()
        moved = {folder: ANOTHER_FOLDER for folder in folders if folder.count("/") > 1}
        elsewhere = replace(sent.entry, rules=RuleRecord(folders=[ANOTHER_FOLDER]).dump())
        later = {moment: another_moment(moment) for moment in self._clock_readings(sent)}
        later |= {json.dumps(real)[1:-1]: json.dumps(made_up)[1:-1] for real, made_up in later.items()}
        for swaps, entry, when in (
            (moved, elsewhere, "in another folder"),
            (later, sent.entry, "on another day"),
        ):
            if swaps and (text := _replace_texts(sent.text.joined(), swaps)) != sent.text.joined():
                self._foreseen.append((today, KeptRequest.of(entry, text)))
                if objection := self._learn_foreseen(*self._foreseen[-1]):
                    call = f"call {len(self._pairs):,}"
                    self.warnings.setdefault(when, f"{call} will miss {when}: {objection}.")

    def _learn_foreseen(self, today: KeptRequest, made_up: KeptRequest) -> str:
        """Learn from a made-up request, without showing its values. Return the objection, if there is one."""
        if (found := self._compare(today, made_up)).serves:
            self._accept([each if each in self.offers else replace(each, sent="") for each in found.offers])
        return found.objection

    def _clock_readings(self, sent: KeptRequest) -> Iterator[str]:
        """Yield the request's dates and times that are of this very day.

        A weekday alone could be so by chance, and counts only in the system prompt, or with the date.
        """
        params = sent.params()
        strings = Strings(params)
        for index, text in enumerate(strings.texts):
            if text not in self._readings:
                tokens = tokeniser(paths=False).finditer(UnescapedText(text).text if "\\u" in text else text)
                moments = {token[0] for token in tokens if token.lastgroup == "moment"}
                self._readings[text] = [each for each in moments if shows_clock(each, sent.entry.created_ms)]
            if readings := self._readings[text]:
                place = places.kind_of(params, strings.steps(index))
                is_exact = re.search(r"\d", "".join(readings))
                if place in (places.SYSTEM, places.TOOLS) or (is_exact and place != places.ASSISTANT):
                    yield from readings

    def _rules_that_hide_constants(self) -> dict[str, str]:
        """Find the rules for dates, times and ids that also hide a value which stayed, each with one such."""
        masks = [replace(offer, option="mask") for offer in self.offers if offer.what in _MASKED_KINDS]
        masks += [offer for offer in self.offers if offer.what == Kind.ID]
        together, seen, found = with_offers(Rules(), masks), set[str](), dict[str, str]()
        for pair in reversed(self._pairs):
            if constants := list_hidden_constants(*pair, together) - seen:
                seen |= constants
                for mask in masks:
                    if hidden := list_hidden_constants(*pair, mask.rules):
                        found[mask.value] = min(hidden)
        return found

    def finish(self) -> None:
        """Narrow the rules by what the whole run showed, and check every answer. Raises MismatchError."""
        while too_wide := (constants := self._rules_that_hide_constants()).keys() - self._too_wide:
            self._too_wide |= too_wide
            self._accept([offer for offer in self.offers if offer.value not in too_wide])
            for stored, sent in reversed(self._pairs):
                if not (found := self._compare(stored, sent)).serves:
                    raise MismatchError(found)
                self._accept(found.offers)
            for pair in reversed(self._foreseen):
                self._learn_foreseen(*pair)
        for value in constants.values():
            self.warnings[value] = f"a rule also hides {value}, which did not change."
        for stored, sent in self._pairs:
            if objection := find_objection(stored, sent, self.rules):
                raise MismatchError(Comparison(objection=objection))
