"""The turns at which a run parted from an earlier one over text that a preset or a mask would hide."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from proxy.explain.in_force import InForce
from proxy.explain.lineage import Turn
from proxy.explain.offers import offer, skeleton
from proxy.explain.pacing import paced
from proxy.explain.profile import profile_of
from proxy.explain.request import Request
from proxy.explain.tips import Option, Rule, flag_of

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


def _offer(sent: Request, earlier: Sequence[Turn]) -> tuple[Option, ...]:
    """The smallest: of three runs, the last may differ from the first in less than from the second."""
    offers = []
    for turn in reversed(earlier):
        name = offer, turn.request.entry.key
        if name not in sent.text.notes:
            sent.text.notes[name] = offer(sent, turn.request)
        offers.append(sent.text.notes[name])
        if len(offers[-1]) == 1:
            break
    return min(filter(None, offers), key=len, default=())


def parting_rules(turns: Sequence[Turn], in_force: InForce) -> list[Rule]:
    rules: dict[str, Rule] = {}
    for group, n in paced((each, n) for each in _alike(turns) for n in range(1, len(each))):
        turn, entry = group[n], group[n].request.entry
        if turn.follows_a_miss or entry.replaces:
            continue
        if options := in_force.lacking(_offer(turn.request, group[max(0, n - NEIGHBOURS) : n]), entry):
            rule = rules.setdefault(flag_of(options), Rule(options))
            rule.missed.append(entry)
            rule.following += [request.entry for request in turn.followers()]
    for rule in rules.values():
        rule.missed.sort(key=lambda entry: entry.created_ms)
    return list(rules.values())
