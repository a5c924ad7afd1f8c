"""Compares a sent request with a stored one: all that differs, and the rules that would make them equal.

Both are shown with labels in place of what the rules hide. For the first change that is a volatile value, a
rule is made and both are shown again, until only other differences are left. Every rule is tried with the
relay's own matcher, so what is offered here is what a rerun will do.
"""

import hashlib
import json
import re
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from proxy import limits, presets
from proxy.decision.aliases import folders_of, rules_of, shape_kept
from proxy.decision.controls import PROVIDER_KEYS
from proxy.decision.credentials import public_context
from proxy.decision.matching import ShapedRequest, UnsafeAnswerError, adapt_answer, labelled
from proxy.decision.rules import places
from proxy.decision.rules.pointers import without
from proxy.decision.signature import canonical
from proxy.dialects import DIALECTS
from proxy.dialects.jsontext import Json
from proxy.explain.conversations import system_of
from proxy.explain.differences import ABSENT, Change, Difference, Steps, changes, differences, parse, unparse
from proxy.explain.offers import (
    FIXED_FIELDS,
    TEXT_FIELDS,
    Offer,
    ignorable_pointer,
    offers_for,
    with_offers,
)
from proxy.explain.volatile import Kind, classify, looks_measured, shows_clock
from proxy.util.rules import FOLDER, Rules
from storage.records import Entry

SEAM = b'"}'
"""Ends most messages and blocks in canonical JSON, and is rare in their text."""
MOST_PIECES = 5000
MOST_CHANGES = 200
"""Of those in two requests, how many are looked at in one go. Rules for these may well cover the rest."""
MOST_IGNORES = 5
RULE_KINDS = ("ignore", "mask", "rename")

T = TypeVar("T")


@dataclass(slots=True, eq=False)
class Text:
    """Canonical params, cut at their seams, so that a turn that many requests repeat is held once."""

    pieces: list[bytes]
    size: int
    memo: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, params: bytes) -> "Text":
        return cls(params.split(SEAM, MOST_PIECES), len(params))

    def joined(self) -> bytes:
        return SEAM.join(self.pieces)


@dataclass(frozen=True, slots=True)
class KeptRequest:
    """An entry with its params. Rules are checked against the entry's answer, if that was read."""

    entry: Entry = field(compare=False)
    text: Text

    @classmethod
    def of(cls, entry: Entry, params: bytes | None = None) -> "KeptRequest":
        return cls(entry, Text.of(params or entry.params_text or b"{}"))

    @property
    def rules(self) -> Rules:
        return rules_of(self.entry)

    @property
    def takes_rules(self) -> bool:
        """False where the caller chose the params."""
        return self.entry.labels.route in DIALECTS and "explicit" not in json.loads(self.entry.context)

    def memoised(self, work: Callable[..., T], *args: Hashable) -> T:
        """Return `work(self, *args)`, done once for as long as the text is held."""
        if (key := (work, *args)) not in self.text.memo:
            self.text.memo[key] = work(self, *args)
        result: T = self.text.memo[key]
        return result

    def params(self) -> Json:
        params: Json = json.loads(self.text.joined())
        return params

    def shaped(self, rules: Rules) -> ShapedRequest:
        return shape_kept(self.entry, self.params(), rules)

    def key(self, rules: Rules) -> Hashable:
        """Return what is equal for two requests whose params match under the rules."""
        return _key_of(self.shaped(rules))

    def view(self, rules: Rules, shaped: ShapedRequest | None = None) -> Json:
        """Return the params for `differences`: less what is ignored, with labels for what else is hidden."""
        view: Json = parse(self.text.joined())
        if rules:
            shaped = shaped or self.shaped(rules)
            view = without(labelled(view, shaped), dict(shaped.applied).get("ignore", ()))
        return view


def _key_of(shaped: ShapedRequest) -> Hashable:
    return hashlib.sha256(shaped.signed).digest(), repr(shaped.applied)


def circumstances(entry: Entry) -> dict[str, Any]:
    """Return what must match besides the params, by names that are fit to show."""
    context = parse(canonical(public_context(entry.context)))
    made = "X-Runic-Params" if context.pop("explicit", False) else "the body"
    headers = {f"header {name}": value for name, value in context.pop("headers", {}).items()}
    return {
        "session": entry.labels.session,
        "sample": b"%d" % entry.sample,
        **{name: value for name, value in context.items() if name not in RULE_KINDS},
        **headers,
        "params made from": made,
        "form": entry.form,
    }


def other_differences(stored: Entry, sent: Entry) -> list[Difference]:
    """List what differs besides the params. The one step of each is what differs, in words."""
    old, new, found = circumstances(stored), circumstances(sent), []
    for what in new | old:
        was, now = old.get(what, ABSENT), new.get(what, ABSENT)
        if was != now:
            if what == f"header {PROVIDER_KEYS}":  # Even a hash of credentials is not for showing.
                was, now = (
                    (ABSENT if was is ABSENT else "(keys)"),
                    (ABSENT if now is ABSENT else "(other keys)"),
                )
            found.append(Difference((what,), was, now))
    return found


class Value(NamedTuple):
    """A volatile value that changed."""

    kind: Kind
    stored: str
    sent: str


@dataclass(slots=True)
class Comparison:
    differences: list[Difference] = field(default_factory=list)
    """In the params, under the rules in force."""
    other: list[Difference] = field(default_factory=list)
    values: list[Value] = field(default_factory=list)
    offers: list[Offer] = field(default_factory=list)
    unexplained: list[Difference] = field(default_factory=list)
    """What would still differ under the offers."""
    only_values_changed: bool = False
    objection: str = ""
    """Why the stored answer could not serve, even under the offers."""

    @property
    def is_mended(self) -> bool:
        """Whether the offers would have made the sent request a hit."""
        return bool(self.offers) and not (self.unexplained or self.other or self.objection)


def adapted_answer(stored: KeptRequest, sent: KeptRequest, rules: Rules) -> bytes:
    """Fit the stored answer to a request that is equal under the rules. Raises UnsafeAnswerError."""
    entry, was, now = stored.entry, stored.shaped(rules).hidden, sent.shaped(rules).hidden
    return adapt_answer(DIALECTS[entry.labels.route], entry.body, entry.content_type, was, now).body


def objection_to(stored: KeptRequest, sent: KeptRequest, rules: Rules) -> str:
    """Say why the stored answer must not serve under the rules, or return ""."""
    try:
        if stored.entry.body and sent.takes_rules:
            adapted_answer(stored, sent, rules)
    except UnsafeAnswerError as error:
        return str(error)
    return ""


def constants_hidden(stored: KeptRequest, sent: KeptRequest, rules: Rules) -> set[str]:
    """List the masked values that did not change and are no clock's or timer's, such as a due date."""
    pairs = zip(stored.shaped(rules).hidden.masked, sent.shaped(rules).hidden.masked, strict=False)
    return {
        old
        for old, new in pairs
        if old == new and not (shows_clock(old, sent.entry.created_ms) or looks_measured(old))
    }


@cache
def preset_rules() -> Rules:
    """Add up the patterns of all presets, less the folder that a run starts in."""
    rules = sum(map(presets.load, presets.names()), Rules())
    return Rules(mask=rules.mask, rename=tuple(set(rules.rename) - {FOLDER}))


def _preset_offer(name: str, *, forgotten: bool = False) -> Offer:
    return Offer("preset", name, f"text that --preset {name} covers", forgotten=forgotten)


class _RuleFinder:
    """Adds offers one at a time, keeping both requests' views under them."""

    def __init__(
        self, stored: KeptRequest, sent: KeptRequest, rules: Rules, rerun: bool, too_wide: Collection[str]
    ) -> None:
        self._requests = stored, sent
        self._rules, self._rerun, self._too_wide = rules, rerun, too_wide
        self._changes: dict[tuple[str, str], list[Change]] = {}
        self.offers: list[Offer] = []
        self._views, self.left = self._under([])

    def _under(self, offers: Sequence[Offer]) -> tuple[list[Json], list[Difference]]:
        rules = with_offers(self._rules, offers)
        shapes = [request.shaped(rules) for request in self._requests]
        # A name in an object's key gets no label, so the matcher has the last word.
        if _key_of(shapes[0]) == _key_of(shapes[1]):
            return [], []
        views = [request.view(rules, shaped) for request, shaped in zip(self._requests, shapes, strict=True)]
        return views, list(differences(views[0], views[1]))

    def changes_in(self, found: Sequence[Difference]) -> Iterator[tuple[Steps, str, str, Change]]:
        """List the changes in differences. One that is not between two texts is a single change."""
        for steps, old, new in found:
            if not (isinstance(old, str) and isinstance(new, str)):
                numbers = isinstance(old, bytes) and isinstance(new, bytes)
                old, new = (old.decode(), new.decode()) if numbers else ("", "")
                volatile = classify(old, new, f"{steps[-1]}:") if numbers else None
                yield steps, old, new, Change((0, len(old)), (0, len(new)), volatile)
                continue
            if (old, new) not in self._changes:
                self._changes[old, new] = list(changes(old, new))
            yield from ((steps, old, new, change) for change in self._changes[old, new])

    def _weight(self, found: Sequence[Difference]) -> int:
        return sum(1 + change.size for *_, change in self.changes_in(found))

    def _add_if_it_helps(self, offers: Sequence[Offer]) -> bool:
        views, left = self._under([*self.offers, *offers])
        if helps := self._weight(left) < self._weight(self.left):
            self.offers += offers
            self._views, self.left = views, left
        return helps

    def add_folder(self) -> None:
        """Offer the working folder first, changed or not, so that no other rule depends on its name."""
        was, now = (folders_of(request.entry) for request in self._requests)
        if self.left and was and now and FOLDER not in self._rules.rename:
            forgotten = FOLDER in self._requests[0].rules.rename
            self.offers.append(Offer("preset", "cwd", Kind.FOLDER, was[0], now[0], forgotten))
            self._views, self.left = self._under(self.offers)

    def add_forgotten(self) -> None:
        """Offer the rules that the stored request was made under, and the sent one was not."""
        own, offers = self._requests[0].rules, []
        for kind in RULE_KINDS:
            for rule in set(getattr(own, kind)) - {*getattr(self._rules, kind), FOLDER}:
                name = presets.preset_of(rule)
                offer = Offer(kind, rule, f"text that --{kind} {rule} covers", forgotten=True)
                offers.append(_preset_offer(name, forgotten=True) if name else offer)
        if offers and self.left:
            self._add_if_it_helps(sorted(set(offers), key=lambda offer: offer.value))

    def add_presets(self) -> None:
        """Offer the presets that find text of theirs. A field that one ignores could be any program's."""
        if self.left:
            applied = dict(self._requests[1].shaped(preset_rules()).applied)
            found = {*applied.get("mask", ()), *applied.get("rename", ())} - {
                *self._rules.mask,
                *self._rules.rename,
            }
            names = {presets.preset_of(rule) or "" for rule in found} - {""}
            if offers := [each for each in map(_preset_offer, sorted(names)) if each not in self.offers]:
                self._add_if_it_helps(offers)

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
        view, found = self._views[1], list(islice(self.changes_in(self.left), MOST_CHANGES))
        volatile = [(c.volatile.kind, steps, old, new, c) for steps, old, new, c in found if c.volatile]
        volatile.sort(
            key=lambda each: (not each[0].is_name, places.kind_of(view, each[1]) == places.ASSISTANT)
        )
        for kind, steps, old, new, change in volatile:
            if steps[0] in FIXED_FIELDS or not (self._rerun or self._is_incidental(steps, old, new, change)):
                continue
            offers = offers_for(view, steps, old, new, change)
            yield from offers if kind.is_name else sorted(offers, key=self._width)

    def _width(self, offer: Offer) -> tuple[int, bool]:
        return len(constants_hidden(*self._requests, offer.rules)), offer.value in self._too_wide

    def _is_incidental(self, steps: Steps, old: str, new: str, change: Change) -> bool:
        """Tell whether a value is safe to advise on, when the two requests may be different questions.

        A date can as well be the question, and a time the result. So outside the system prompt, a time must
        be that of the request itself, or a log's stamp.
        """
        place = places.kind_of(self._views[1], steps) or places.USER
        if not change.volatile or place == places.ASSISTANT or steps[0] not in TEXT_FIELDS:
            return False
        kind, (start, end) = change.volatile.kind, change.sent
        values = old[slice(*change.stored)], new[start:end]
        if kind is Kind.DURATION:
            return any(map(looks_measured, values))
        if kind.is_name:
            is_labelled = re.search(r"""[:=]\W{0,3}\w*[-_]?$|^\W*$""", new[max(0, start - 30) : start])
            return place != places.USER or kind is not Kind.ID or bool(is_labelled)
        sides = zip(values, self._requests, self._views, strict=True)
        if place in (places.SYSTEM, places.TOOLS) or all(
            shows_clock(value, request.entry.created_ms, unparse(system_of(view)).decode(errors="replace"))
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
        for difference in self.left[:MOST_CHANGES]:
            steps, old, new = difference
            pointer = ignorable_pointer(self._views[new is not ABSENT], steps)
            if pointer and steps[0] not in dialect.limit_fields:
                was, now = (
                    "" if side is ABSENT else unparse(side).decode(errors="replace") for side in (old, new)
                )
                found[Offer("ignore", pointer, pointer, was, now)] = None
        if 0 < len(found) <= MOST_IGNORES:
            self._add_if_it_helps(list(found))

    def drop_needless(self) -> None:
        """Drop each offer that the others make needless, as a name's rule does for its every repeat."""
        for offer in sorted(self.offers, key=lambda offer: not offer.forgotten)[::-1]:
            fewer = [other for other in self.offers if other is not offer]
            if self._weight((under := self._under(fewer))[1]) <= self._weight(self.left):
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
    if takes_rules:
        finder.add_folder()
    found.values = [Value(Kind.FOLDER, o.stored, o.sent) for o in finder.offers if o.stored != o.sent]
    listed = list(islice(finder.changes_in(finder.left), MOST_CHANGES))
    values = (
        Value(change.volatile.kind, old[slice(*change.stored)], new[slice(*change.sent)])
        for _, old, new, change in listed
        if change.volatile
    )
    found.values += dict.fromkeys(values)
    found.only_values_changed = all(change.volatile for *_, change in finder.changes_in(finder.left))
    if found.differences and takes_rules:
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
        found.objection = objection_to(stored, sent, with_offers(rules, found.offers))
    return found


def merged_wrongly(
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
            if found.unexplained or (is_one_run and any(value.kind is Kind.DATE for value in found.values)):
                return True
    return False
