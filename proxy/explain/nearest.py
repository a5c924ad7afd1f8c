"""One miss, beside the earlier entry that is most like it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import orjson

from proxy import limits
from proxy.decision.pointers import pointer_to, without
from proxy.explain.circumstances import ignored_by, other_differences
from proxy.explain.distance import FAR, distance
from proxy.explain.search import Extent, aside, paced, search, turn
from proxy.explain.values import ABSENT, Difference, differences, parse, text_of
from proxy.reports.entries import packed_params
from storage.interfaces import Cache
from storage.packing import unpack
from storage.records import Entry, Filter

LISTED_DIFFERENCES = 100


def _fragment(value: Any) -> orjson.Fragment:
    return orjson.Fragment(text_of(value))


def _sides(difference: Difference) -> dict[str, orjson.Fragment]:
    """A side that is absent has no key, which tells it from null."""
    sides = {"stored": difference.stored, "sent": difference.sent}
    return {name: _fragment(value) for name, value in sides.items() if value is not ABSENT}


@dataclass(slots=True)
class Explanation:
    sent: Entry
    extent: Extent
    nearest: str | None = None
    differences: list[Difference] = field(default_factory=list)
    left_out: int = 0
    other: list[Difference] = field(default_factory=list)

    def json(self) -> dict[str, Any]:
        return {
            "nearest": self.nearest,
            "differences": [{"path": _fragment(pointer_to(d.steps)), **_sides(d)} for d in self.differences],
            "differencesLeftOut": self.left_out,
            "other": [{"what": d.steps[0], **_sides(d)} for d in self.other],
            **self.extent.json(),
        }


class _Contest:
    """Keeps the nearest of the entries that it is shown. Of equals, the first stays."""

    def __init__(self, sent: Entry, packed: bytes) -> None:
        self._sent = sent
        self._params = parse(unpack(packed))
        self._ignored = ignored_by(sent)
        self._least = FAR
        self._best: tuple[Entry, Any, Any] | None = None

    def look(self, entry: Entry, params: Any) -> None:
        sent = self._params
        if entry.context != self._sent.context and (ignored := ignored_by(entry)) != self._ignored:
            # What only one side left out is not known to differ.
            params, sent = without(params, self._ignored), without(sent, ignored)
        others = len(list(other_differences(entry, self._sent)))
        if (found := distance(differences(params, sent), others, self._least)) < self._least:
            self._least, self._best = found, (entry, params, sent)

    def result(self, extent: Extent) -> Explanation:
        if self._best is None:
            return Explanation(self._sent, extent)
        entry, stored, sent = self._best
        found = paced(differences(stored, sent))
        listed = list(islice(found, LISTED_DIFFERENCES))
        # The model is in the params too, unless they were made otherwise.
        said = {("model",), ("models",)} & {difference.steps[:1] for difference in listed}
        other = [
            difference for difference in other_differences(entry, self._sent) if difference.steps not in said
        ]
        return Explanation(self._sent, extent, entry.signature, listed, sum(1 for _ in found), other)


def _among_twins(sent: Entry, twins: list[Entry]) -> Explanation:
    """Entries of the same signature have the same params, so this needs none."""
    searched = twins[: limits.EXPLAIN_CANDIDATES]
    other = min((list(other_differences(twin, sent)) for twin in paced(searched)), key=len)
    return Explanation(sent, Extent(len(searched), len(twins) > len(searched)), sent.signature, other=other)


async def explain(
    cache: Cache, sent: Entry, *, caller: str | None, until_ms: int | None = None
) -> Explanation:
    """`caller` keeps the search to the entries that one access token paid for."""
    where = Filter(scope=sent.labels.scope, intent=sent.labels.intent, caller=caller, until_ms=until_ms)
    same, before = replace(where, signature=sent.signature), sent.position or None
    async with turn(cache):
        if twins := await cache.scan(same, limit=limits.EXPLAIN_CANDIDATES + 1, before=before):
            return await aside(_among_twins, sent, twins)
        packed = sent.params or await packed_params(cache, same)
        if packed is None:
            return Explanation(sent, Extent(params_missing=True))
        contest = await aside(_Contest, sent, packed)
        return await aside(contest.result, await search(cache, where, contest.look, before=before))


async def explain_decision(
    cache: Cache, where: Filter, unanswered: Sequence[Entry] = ()
) -> Explanation | None:
    """The latest miss of the signature that `where` names, be it a stored entry or a refused request."""
    misses = [*await cache.scan(where, limit=1), *unanswered]
    if not misses:
        return None
    sent = max(reversed(misses), key=lambda entry: entry.created_ms)
    until_ms = None if sent.position else sent.created_ms + 1
    return await explain(cache, sent, caller=where.caller, until_ms=until_ms)
