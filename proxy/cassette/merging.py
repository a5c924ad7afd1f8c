"""Merges what a run got into a cassette's calls, so that a replay gives the same again.

Calls are grouped by request, under the rules in force. A group that already replays as the run went stays
as it is. Any other becomes the replies that the run got, and then the old good answers that it did not use.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from proxy.cassette.calls import RecordedCall
from proxy.cassette.order import MatchKeys, ReplayOrder, ReplayQuery

KeysOf = Callable[[RecordedCall], MatchKeys]


class ServedRequest(NamedTuple):
    """One request of a run, and the call that answered it."""

    call: RecordedCall
    query: ReplayQuery
    sample_named: bool

    def as_turn(self) -> RecordedCall:
        entry = replace(self.call.entry, sample=self.query.sample)
        return replace(self.call, entry=entry, sample_named=self.sample_named, asked_by=self.query.id)


def _list_turns(run: list[ServedRequest]) -> list[RecordedCall]:
    """Make a call for each request. An answer that the run itself replaced is served only offline."""
    turns = [served.as_turn() for served in run]
    last = {call.slot: call.answer for call in turns if call.good}
    return [
        replace(call, good=False, miss=None) if call.good and call.answer != last[call.slot] else call
        for call in turns
    ]


def _try_replay(
    calls: list[RecordedCall], run: list[ServedRequest], turns: list[RecordedCall], keys_of: KeysOf
) -> list[RecordedCall]:
    """Return the calls that a replay of one group would use, or none if it would not get these turns."""
    order, taken = ReplayOrder(calls, keys_of), dict[RecordedCall, int]()
    for served, turn in zip(run, turns, strict=True):
        call = next(order.candidates(served.query, keys_of(served.call).group, taken), None)
        if call is None or call.answer != turn.answer:
            return []
        taken[call] = served.query.sample
    return list(taken)


def _list_unused(
    old: list[RecordedCall], run: list[ServedRequest], turns: list[RecordedCall]
) -> list[RecordedCall]:
    """List a group's good answers that the run neither used nor replaced.

    A refresh replaces every form, and also the answers to requests that differ only in what rules hide.
    """

    def turn_of(call: RecordedCall) -> Hashable:
        return call.entry.labels.upstream, call.entry.sample

    used, slots = {served.call.identity for served in run}, {call.slot for call in turns if call.good}
    recorded = {call.miss.id for call in old if call.miss}
    new = (call for call in turns if call.miss and call.miss.id not in recorded)
    refreshed = {turn_of(call) for call in new if call.miss and call.miss.reason == "refresh"}
    return [
        call
        for call in old
        if call.good and not (call.identity in used or call.slot in slots or turn_of(call) in refreshed)
    ]


def _deduplicate(calls: list[RecordedCall]) -> list[RecordedCall]:
    return [replace(call, asked_by=None) for call in {call.identity: call for call in calls}.values()]


def merge(
    old: Sequence[RecordedCall], run: Sequence[ServedRequest], keys_of: KeysOf
) -> tuple[list[RecordedCall], set[Hashable]]:
    """Return the new calls, and the identities of those that the run used. Unchanged ones stay in place."""
    before, asked = (
        defaultdict[bytes, list[RecordedCall]](list),
        defaultdict[bytes, list[ServedRequest]](list),
    )
    for call in old:
        before[keys_of(call).group].append(call)
    for served in run:
        asked[keys_of(served.call).group].append(served)
    used, changed, left_over = list[RecordedCall](), dict[bytes, list[RecordedCall]](), list[RecordedCall]()
    for group, each in asked.items():
        turns = _list_turns(each)
        if not (calls := _try_replay(before[group], each, turns, keys_of)):
            unused, short = _deduplicate(_list_unused(before[group], each, turns)), _deduplicate(turns)
            calls = changed[group] = short if _try_replay(short + unused, each, turns, keys_of) else turns
            left_over += unused
        used += calls

    # A new call goes after the one that the run made before it, so that a diff shows it beside the old one.
    kept = [call for call in old if keys_of(call).group not in changed]
    places = {call.identity: place for place, call in enumerate(kept, 1)}
    inserted, place = defaultdict[int, list[RecordedCall]](list), 0
    for served in run:
        place = max(place, places.get(served.call.identity, 0))
        if waiting := changed.get(keys_of(served.call).group):
            inserted[place].append(waiting.pop(0))
    merged = inserted[0] + [each for place, call in enumerate(kept, 1) for each in (call, *inserted[place])]
    return merged + left_over, {call.identity for call in used}


def conflicting_sessions(
    added: Sequence[RecordedCall], run: Sequence[ServedRequest], keys_of: KeysOf
) -> set[str]:
    """Name the sessions in which another run has meanwhile recorded another answer to one of the requests."""

    def slot_of(call: RecordedCall) -> Hashable:
        return keys_of(call).group, call.entry.labels.upstream, call.entry.sample, call.entry.form

    theirs = {slot_of(call): call.answer for call in added if call.good}
    ours = {slot_of(call): call for served in run if (call := served.as_turn()).good} if theirs else {}
    return {call.session for slot, call in ours.items() if theirs.get(slot, call.answer) != call.answer}
