"""The turns at which a run parted from an earlier one over text that a preset or a mask would hide."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from proxy.explain.advising.in_force import InForce
from proxy.explain.advising.offers import offer, offer_ahead, skeleton
from proxy.explain.advising.tips import Option, Rule, flag_of
from proxy.explain.requests.lineage import Turn
from proxy.explain.requests.profile import profile_of
from proxy.util.pacing import paced

NEIGHBOURS = 3
"""How many earlier requests with its skeleton each miss is tried against."""


def _alike(turns: Sequence[Turn]) -> Iterator[list[Turn]]:
    """Groups, each oldest first, of the turns that could be one turn of several runs."""
    places: dict[tuple[object, ...], list[Turn]] = defaultdict(list)
    for turn in paced(turns):
        if turn.request.takes_rules:
            places[turn.request.setting, len(profile_of(turn.request).thread)].append(turn)
    for place in places.values():
        groups: dict[bytes, list[Turn]] = defaultdict(list)
        if not all(turn.follows_a_miss for turn in place[1:]):
            for turn in paced(place):
                groups[turn.request.noted(skeleton)].append(turn)
        yield from groups.values()


def _offer(turn: Turn, earlier: Sequence[Turn]) -> tuple[Option, ...]:
    """What lets it follow the newest earlier run that it can, as far as it can."""
    sent = turn.request
    other = next((each for each in reversed(earlier) if sent.noted(offer, each.request)), None)
    if other is None:
        return ()
    pairs = list(zip(turn.followers(), other.followers(), strict=False))
    while pairs:
        if options := sent.noted(offer_ahead, other.request, *pairs[-1]):
            return options
        del pairs[len(pairs) // 2 :]
    return sent.noted(offer, other.request)


def parting_rules(turns: Sequence[Turn], in_force: InForce) -> list[Rule]:
    rules: dict[str, Rule] = {}
    for group, n in paced((each, n) for each in _alike(turns) for n in range(1, len(each))):
        turn, entry = group[n], group[n].request.entry
        if turn.follows_a_miss or entry.replaces:
            continue
        if options := in_force.lacking(_offer(turn, group[max(0, n - NEIGHBOURS) : n]), entry):
            rule = rules.setdefault(flag_of(options), Rule(options))
            rule.missed.append(entry)
            rule.following += [request.entry for request in turn.followers()]
    for rule in rules.values():
        rule.missed.sort(key=lambda entry: entry.created_ms)
    return list(rules.values())
