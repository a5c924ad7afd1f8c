"""Decides which recorded call answers a request. A replay and the check before a write both use it.

A request has a list of recorded replies, taken in order. It looks first among the calls that it got itself,
then among those for its text in another form, then among those that equal it under the rules.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from proxy.cassette.calls import ANY, RecordedCall, request_id
from proxy.decision.aliases import alias_of, continued_id
from proxy.decision.follow_ups import FollowUp
from proxy.util.rules import Rules
from storage.records import Alias, Entry


class MatchKeys(NamedTuple):
    """What finds a request, whatever its sample: as it is, and under the rules."""

    literal: bytes
    alias: Alias | None
    continues: str
    """The id of the response that it names as its previous one."""

    @classmethod
    def of(cls, entry: Entry, rules: Rules) -> "MatchKeys":
        entry = replace(entry, sample=0)
        return cls(entry.key, alias_of(entry, rules), continued_id(entry))

    @property
    def group(self) -> bytes:
        return self.alias.key if self.alias else self.literal


class ReplayQuery(NamedTuple):
    """A request, as far as it bears on which call answers it."""

    id: str
    literal: bytes
    form: str
    upstream: str
    sample: int
    numbered: bool
    """Whether its run gives each repeat of it a new sample."""

    @classmethod
    def of(cls, entry: Entry, *, numbered: bool) -> "ReplayQuery":
        literal = replace(entry, sample=0).key
        return cls(request_id(entry), literal, entry.form, entry.labels.upstream, entry.sample, numbered)


class ReplayOrder:
    """An index of calls. Of several good answers for one slot, it holds the last."""

    def __init__(self, calls: Iterable[RecordedCall], keys_of: Callable[[RecordedCall], MatchKeys]) -> None:
        self._lists: dict[tuple[Hashable, int | None], list[RecordedCall]] = defaultdict(list)
        self._follow_ups: dict[str, list[FollowUp]] = defaultdict(list)
        calls = list(calls)
        last = {call.slot: call.answer for call in calls if call.good}
        for call in (call for call in calls if not call.good or call.answer == last[call.slot]):
            keys = keys_of(call)
            if keys.continues and call.good:
                self._follow_ups[keys.continues].append(FollowUp(call.entry, keys.alias))
            for key in {call.asked_by or request_id(call.entry), keys.literal, keys.group}:
                self._lists[key, call.entry.sample].append(call)
                self._lists[key, None].append(call)

    async def find_follow_ups(self, response_id: str) -> list[FollowUp]:
        return self._follow_ups.get(response_id, [])

    def candidates(
        self,
        query: ReplayQuery,
        group: bytes,
        taken: dict[RecordedCall, int],
        *,
        one_serves_all: bool = False,
    ) -> Iterator[RecordedCall]:
        """Yield the calls that may answer, the best first. `taken` has the sample that each has served.

        With `one_serves_all`, a call that has served another sample is a last resort.
        """
        keys = dict.fromkeys((query.id, query.literal, group))

        def fitting(calls: Iterable[RecordedCall]) -> Iterator[RecordedCall]:
            for call in calls:
                converts = call.good or call.asked_by == query.id or call.entry.form == query.form
                if converts and call.entry.labels.upstream in (ANY, query.upstream):
                    yield call

        for key in keys:
            yield from fitting(self._order_calls(key, query, taken))
        for key in keys:  # The list has run out, so its last reply serves again.
            used = (call for call in reversed(self._lists.get((key, None), ())) if call in taken)
            yield from fitting(call for call in used if taken[call] == query.sample or one_serves_all)

    def _order_calls(
        self, key: Hashable, query: ReplayQuery, taken: dict[RecordedCall, int]
    ) -> Iterator[RecordedCall]:
        every, own = self._lists.get((key, None), []), self._lists.get((key, query.sample), [])
        if key != query.id and not query.numbered and all(call.good for call in every):
            yield from sorted(own, key=lambda call: (call.entry.form != query.form, -call.entry.created_ms))
        yield from (call for call in own if call not in taken)
        unused = (call for call in every if call not in taken and not call.sample_named)
        spare = sorted(unused, key=lambda call: call.entry.sample)
        if not (query.numbered or query.sample):  # Versions 1 and 2 also numbered the bypasses.
            yield from (call for call in spare if not call.good)
        yield from (call for call in reversed(every) if call.good and taken.get(call) == query.sample)
        if query.numbered:  # It may have been numbered under other rules, or have come in another order.
            yield from spare
