"""Merge what a run got into a cassette's calls, so that a replay gives the same again.

Calls are grouped by request, under the rules in force. A group that the run asked for becomes the list of the
replies that it got. Old good answers that it did not use stay after those; its other old replies go.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from proxy.cassette.calls import Call

GroupOf = Callable[[Call], Hashable]


class Served(NamedTuple):
    """The call that answered one request of a run, and the sample that the request was."""

    call: Call
    sample: int
    sample_named: bool

    def renumbered(self) -> Call:
        entry = replace(self.call.entry, sample=self.sample)
        return replace(self.call, entry=entry, sample_named=self.sample_named)


def _grouped(calls: Iterable[Call], group_of: GroupOf) -> dict[Hashable, list[Call]]:
    groups = defaultdict(list)
    for call in calls:
        groups[group_of(call)].append(call)
    return groups


def _replay_list(calls: list[Call]) -> list[Call]:
    """Make the shortest list that replays like these calls of one group. The last reply serves for ever."""
    last_good = {call.slot: call.answer for call in calls if call.good}
    calls = [
        replace(call, good=False, miss=None) if call.good and call.answer != last_good[call.slot] else call
        for call in calls
    ]
    if all(call.good for call in calls):
        return list({call.identity: call for call in calls}.values())
    while len(calls) > 1 and calls[-1].identity == calls[-2].identity:
        calls.pop()
    return calls


def _is_replaced(old: Call, new: Call) -> bool:
    """A refresh replaces an answer in every form."""
    refreshed = new.miss is not None and new.miss.reason == "refresh" and new.entry.key == old.entry.key
    return new.good and (refreshed or new.slot == old.slot)


def merge(old: Sequence[Call], run: Sequence[Served], group_of: GroupOf) -> tuple[list[Call], set[Hashable]]:
    """Return the new calls, and the identities of those that the run used. Unchanged ones stay in place."""
    old_groups, asked = _grouped(old, group_of), defaultdict[Hashable, list[Served]](list)
    for served in run:
        asked[group_of(served.call)].append(served)
    used: set[Hashable] = set()
    changed: dict[Hashable, list[Call]] = {}
    left_over: list[Call] = []
    for group, each in asked.items():
        before, got = old_groups[group], _replay_list([served.call for served in each])
        had, has = [call.identity for call in before], [call.identity for call in got]
        only_answers = all(call.good for call in (*before, *got)) and set(has) <= set(had)
        if not only_answers and (has != had[: len(has)] or not all(call.good for call in before[len(has) :])):
            changed[group] = _replay_list([served.renumbered() for served in each])
            unused = [call for call in before if call.good and call.identity not in has]
            left_over += [call for call in unused if not any(_is_replaced(call, c) for c in changed[group])]
        used.update(call.identity for call in changed.get(group, got))

    # A new call goes after the one that the run made before it, so that a diff shows it beside the old one.
    kept = [call for call in old if group_of(call) not in changed]
    places = {call.identity: place for place, call in enumerate(kept, 1)}
    inserted, place = defaultdict[int, list[Call]](list), 0
    for served in run:
        place = max(place, places.get(served.call.identity, 0))
        if waiting := changed.get(group_of(served.call)):
            inserted[place].append(waiting.pop(0))
    merged = inserted[0] + [each for place, call in enumerate(kept, 1) for each in (call, *inserted[place])]
    return merged + left_over, used


def conflicting_sessions(added: Sequence[Call], run: Sequence[Served], group_of: GroupOf) -> set[str]:
    """Name the sessions in which another run has meanwhile recorded another answer to one of the requests."""
    theirs = {(group_of(c), c.entry.sample, c.entry.form): c.answer for c in added if c.good}
    return {
        call.session
        for call, sample, _ in run
        if call.good and theirs.get((group_of(call), sample, call.entry.form), call.answer) != call.answer
    }
