"""Compares a sent request with a stored one: all that differs, and the rules that would make them equal.

Both are shown with labels in place of what the rules hide. For the first change that is a volatile value, a
rule is made and both are shown again, until only other differences are left. Every rule is tried with the
relay's own matcher, so what is offered here is what a rerun will do.
"""

import re
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice

from proxy import limits, presets
from proxy.decision.aliases import folders_of
from proxy.decision.matching import UnsafeAnswerError, adapt_answer
from proxy.decision.rules import places
from proxy.decision.rules.reading import RULE_LISTS
from proxy.dialects import DIALECTS
from proxy.dialects.jsontext import Json
from proxy.dialects.renaming.substitution import could_be_chance
from proxy.explain.conversations import system_of
from proxy.explain.differences import (
    ABSENT,
    Difference,
    PlacedChange,
    dump_exact,
    find_changes,
    find_differences,
    place_changes,
)
from proxy.explain.kept_requests import KeptRequest, match_key, other_differences
from proxy.explain.offers import FIXED_FIELDS, TEXT_FIELDS, Offer, ignorable_pointer, offers_for, with_offers
from proxy.explain.volatile_text import Kind, Volatile, looks_measured, shows_clock
from proxy.util.rules import FOLDER, Rules

MOST_CHANGES = 200
"""Of those in two requests, how many are looked at in one go. Rules for these may well cover the rest."""
MOST_IGNORES = 5


@dataclass(slots=True)
class Comparison:
    """All that differs between two requests, and the rules that would hide it."""

    differences: list[Difference] = field(default_factory=list)
    """In the params, under the rules in force."""
    other: list[Difference] = field(default_factory=list)
    values: list[tuple[Kind, str, str]] = field(default_factory=list)
    """The volatile values that changed, each as its kind, the stored text and the sent one."""
    offers: list[Offer] = field(default_factory=list)
    unexplained: list[Difference] = field(default_factory=list)
    """What would still differ under the offers."""
    only_values_changed: bool = False
    objection: str = ""
    """Why the stored answer could not serve, even under the offers."""

    @property
    def serves(self) -> bool:
        """Whether the stored answer serves the sent request, given any offers."""
        return not (self.unexplained or self.other or self.objection)

    @property
    def would_hit(self) -> bool:
        """Whether the offers would have made the sent request a hit."""
        return bool(self.offers) and self.serves


def adapted_answer(stored: KeptRequest, sent: KeptRequest, rules: Rules) -> bytes:
    """Fit the stored answer to a request that is equal under the rules. Raises UnsafeAnswerError."""
    entry, was, now = stored.entry, stored.apply_rules(rules).hidden, sent.apply_rules(rules).hidden
    return adapt_answer(DIALECTS[entry.labels.route], entry.body, entry.content_type, was, now).body


def find_objection(stored: KeptRequest, sent: KeptRequest, rules: Rules) -> str:
    """Say why the stored answer must not serve under the rules, or return ""."""
    try:
        if stored.entry.body and sent.takes_rules:
            adapted_answer(stored, sent, rules)
    except UnsafeAnswerError as error:
        return str(error)
    return ""


def list_hidden_constants(stored: KeptRequest, sent: KeptRequest, rules: Rules) -> set[str]:
    """List the hidden values that did not change and may be facts: a due date, a word as long as an id."""
    was, now = (request.apply_rules(rules).hidden for request in (stored, sent))
    return {*filter(could_be_chance, set(was.names).intersection(now.names))} | {
        old
        for old, new in zip(was.masked, now.masked, strict=False)
        if old == new and not (shows_clock(old, sent.entry.created_ms) or looks_measured(old))
    }


@cache
def preset_rules() -> Rules:
    """Add up the patterns of all presets, less the folder that a run starts in."""
    rules = sum(map(presets.load, presets.names()), Rules())
    return Rules(mask=rules.mask, rename=tuple(set(rules.rename) - {FOLDER}))


def _preset_offers(wanted: Rules, in_force: Rules, *, forgotten: bool = False) -> list[Offer]:
    """Offer the presets that have the wanted patterns which are not in force."""
    lacking = {*wanted.mask, *wanted.rename} - {*in_force.mask, *in_force.rename}
    names = sorted({name for rule in lacking if (name := presets.preset_of(rule))})
    return [Offer("preset", name, f"text that --preset {name} covers", forgotten=forgotten) for name in names]


class _RuleFinder:
    """Adds offers one at a time, keeping both requests' views under them."""

    def __init__(
        self, stored: KeptRequest, sent: KeptRequest, rules: Rules, rerun: bool, too_wide: Collection[str]
    ) -> None:
        self._requests = stored, sent
        self._rules, self._rerun, self._too_wide = rules, rerun, too_wide
        self.changes_in = partial(place_changes, find=cache(lambda old, new: list(find_changes(old, new))))
        self.offers: list[Offer] = []
        self._views, self.left = self._compare_under([])

    def _compare_under(self, offers: Sequence[Offer]) -> tuple[list[Json], list[Difference]]:
        rules = with_offers(self._rules, offers)
        shapes = [request.apply_rules(rules) for request in self._requests]
        # A name in an object's key gets no label, so the matcher has the last word.
        if match_key(shapes[0]) == match_key(shapes[1]):
            return [], []
        views = [request.view(rules, shaped) for request, shaped in zip(self._requests, shapes, strict=True)]
        return views, list(find_differences(views[0], views[1]))

    def volatile_changes(self) -> list[tuple[Volatile, PlacedChange]]:
        first = islice(self.changes_in(self.left), MOST_CHANGES)
        return [(each.change.volatile, each) for each in first if each.change.volatile]

    def _changed_size(self, found: Sequence[Difference]) -> int:
        return sum(1 + each.change.size for each in self.changes_in(found))

    def _add_if_it_helps(self, offers: Sequence[Offer]) -> bool:
        if not (offers and self.left):
            return False
        views, left = self._compare_under([*self.offers, *offers])
        if helps := self._changed_size(left) < self._changed_size(self.left):
            self.offers += offers
            self._views, self.left = views, left
        return helps

    def add_folder(self) -> bool:
        """Offer the working folder, changed or not, so that no rule holds its name. Tell whether it helps."""
        was, now = (folders_of(request.entry) for request in self._requests)
        if not (self.left and was and now) or FOLDER in self._rules.rename:
            return False
        forgotten, before = FOLDER in self._requests[0].rules.rename, self._changed_size(self.left)
        self.offers.append(Offer("preset", "cwd", Kind.FOLDER, was[0], now[0], forgotten))
        self._views, self.left = self._compare_under(self.offers)
        return was != now and self._changed_size(self.left) < before

    def add_forgotten(self) -> None:
        """Offer the rules that the stored request was made under, and the sent one was not."""
        own, in_force = self._requests[0].rules, with_offers(self._rules, self.offers)
        offers = _preset_offers(own, in_force, forgotten=True)
        covered = with_offers(in_force, offers)
        for kind in RULE_LISTS:
            lacking = sorted(set(getattr(own, kind)) - {*getattr(covered, kind), *covered.preset_ignore})
            offers += [
                Offer(kind, rule, f"text that --{kind} {rule} covers", forgotten=True) for rule in lacking
            ]
        self._add_if_it_helps(offers)

    def add_presets(self) -> None:
        """Offer the presets whose patterns match the sent request, if that removes any difference.

        A preset's ignores are no sign of it, since any program may send those fields.
        """
        if self.left:
            applied = dict(self._requests[1].apply_rules(preset_rules()).applied)
            found = Rules(mask=applied.get("mask", ()), rename=applied.get("rename", ()))
            self._add_if_it_helps(_preset_offers(found, with_offers(self._rules, self.offers)))

    def add_patterns(self) -> None:
        tried: set[Offer] = set()
        while self.left and len(self.offers) < limits.MAX_PATTERNS and len(tried) < MOST_CHANGES:
            for offer in self._candidates():
                if offer not in tried:
                    tried.add(offer)
                    if self._add_if_it_helps([offer]):
                        break
            else:
                return

    def _candidates(self) -> Iterator[Offer]:
        """Yield rules for each volatile value: names first, and from where they arose before answers."""
        view = self._views[1]

        def order(found: tuple[Volatile, PlacedChange]) -> tuple[bool, bool]:
            return not found[0].kind.is_name, places.kind_of(view, found[1].steps) == places.ASSISTANT

        for volatile, placed in sorted(self.volatile_changes(), key=order):
            if placed.steps[0] not in FIXED_FIELDS and (
                self._rerun or self._is_incidental(volatile.kind, placed)
            ):
                yield from sorted(offers_for(view, placed, volatile), key=self._rank_by_narrowness)

    def _rank_by_narrowness(self, offer: Offer) -> tuple[int, bool]:
        return len(list_hidden_constants(*self._requests, offer.rules)), offer.value in self._too_wide

    def _is_incidental(self, kind: Kind, placed: PlacedChange) -> bool:
        """Tell whether a value is safe to advise on, when the two requests may be different questions.

        A date can as well be the question, and a time the result. So outside the system prompt, a time must
        be that of the request itself, or a log's stamp.
        """
        new, values, (start, end) = placed.new, placed.values, placed.change.sent
        place = places.kind_of(self._views[1], placed.steps) or places.USER
        if place == places.ASSISTANT or placed.steps[0] not in TEXT_FIELDS:
            return False
        if kind is Kind.DURATION:
            return any(map(looks_measured, values))
        if kind.is_name:
            is_labelled = re.search(r"""[:=]\W{0,3}\w*[-_]?$|^\W*$""", new[max(0, start - 30) : start])
            return place != places.USER or kind is not Kind.ID or bool(is_labelled)
        sides = zip(values, self._requests, self._views, strict=True)
        if place in (places.SYSTEM, places.TOOLS) or all(
            shows_clock(value, request.entry.created_ms, dump_exact(system_of(view)).decode(errors="replace"))
            for value, request, view in sides
        ):
            return True
        is_stamp = re.search(r"\d:\d\d:\d\d", values[1]) is not None
        if place == places.USER:
            return is_stamp and re.match(r"[.,\])\r\n]|$", new[end : end + 1]) is not None
        return is_stamp and re.search(r"(?:^|\n|\\n)[\[(]?$", new[max(0, start - 4) : start]) is not None

    def add_ignores(self) -> None:
        found: dict[Offer, None] = {}
        dialect = DIALECTS[self._requests[1].entry.labels.route]
        for steps, old, new in self.left[:MOST_CHANGES]:
            pointer = ignorable_pointer(self._views[new is not ABSENT], steps)
            if pointer and steps[0] not in dialect.limit_fields:
                was, now = ("" if side is ABSENT else dump_exact(side).decode() for side in (old, new))
                found[Offer("ignore", pointer, pointer, was, now)] = None
        if len(found) <= MOST_IGNORES:
            self._add_if_it_helps(list(found))

    def drop_needless(self) -> None:
        """Drop each offer that the others make needless, as a name's rule does for its every repeat."""
        for offer in [each for each in reversed(self.offers) if not each.forgotten]:
            fewer = [other for other in self.offers if other is not offer]
            if self._changed_size((under := self._compare_under(fewer))[1]) <= self._changed_size(self.left):
                self.offers, (self._views, self.left) = fewer, under


def compare(
    stored: KeptRequest,
    sent: KeptRequest,
    rules: Rules | None = None,
    *,
    rerun: bool = False,
    too_wide: Collection[str] = (),
) -> Comparison:
    """Compare two requests under the rules in force, which by default are the sent one's own.

    `rerun` says that both are the same call of one program, so that every volatile value may be hidden, and
    nothing else. The rules in `too_wide` are offered only where no other will do.
    """
    rules = sent.rules if rules is None else rules
    finder = _RuleFinder(stored, sent, rules, rerun, too_wide)
    found = Comparison(finder.left)
    # The model is in the params too, unless they were made otherwise.
    said = {("model",), ("models",)} & {difference.steps[:1] for difference in finder.left}
    found.other = [each for each in other_differences(stored.entry, sent.entry) if each.steps not in said]
    takes_rules = stored.takes_rules and sent.takes_rules
    if takes_rules and finder.add_folder():
        found.values = [(Kind.FOLDER, offer.stored, offer.sent) for offer in finder.offers]
    found.values += dict.fromkeys((each.kind, *placed.values) for each, placed in finder.volatile_changes())
    found.only_values_changed = all(each.change.volatile for each in finder.changes_in(finder.left))
    if takes_rules:
        finder.add_forgotten()
        if rerun:
            finder.add_patterns()
        finder.add_presets()
        finder.add_patterns()
        if not rerun:
            finder.add_ignores()
        finder.drop_needless()
    found.offers, found.unexplained = finder.offers, finder.left
    if not found.unexplained:
        found.objection = find_objection(stored, sent, with_offers(rules, found.offers))
    return found


def merges_different_requests(
    requests: Sequence[KeptRequest], rules: Rules, offers: Sequence[Offer], *, one_run: bool = False
) -> bool:
    """Tell whether the offers would merge two kept requests that differ in more than advised text.

    A date that differs between two requests of one run is not the day's, but what they ask about.
    """
    latest: dict[Hashable, KeptRequest] = {}
    wider = with_offers(rules, offers)
    for request in requests:
        other = latest.get(key := request.key(wider))
        latest[key] = request
        if other and other.key(rules) != request.key(rules):
            found = compare(other, request, with_offers(rules, (o for o in offers if o.option != "mask")))
            runs = {each.entry.labels.run_id for each in (other, request)}
            is_one_run = one_run or (len(runs) == 1 and all(runs))
            if found.unexplained or (is_one_run and any(kind is Kind.DATE for kind, *_ in found.values)):
                return True
    return False
