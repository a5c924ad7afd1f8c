"""The flags that would have turned the newest misses into hits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from proxy.explain.advising.batches import batch_rules, is_batch
from proxy.explain.advising.in_force import InForce, marks_in
from proxy.explain.advising.partings import parting_rules
from proxy.explain.advising.suggestions import suggestions
from proxy.explain.advising.tips import PER_INPUT, Option, Rule, Spend, Suggestion, Tip
from proxy.explain.requests.corpus import Corpus, Extent
from proxy.explain.requests.lineage import linked
from proxy.explain.requests.request import Request
from proxy.util.pacing import aside, paced
from storage.interfaces import Ledger
from storage.records import Filter

LISTED = 20

T = TypeVar("T", bound=Tip)


@dataclass(frozen=True, slots=True)
class Advice:
    suggestions: list[Suggestion]
    rules: list[Rule]
    extent: Extent

    def json(self) -> dict[str, Any]:
        return {
            "suggestions": [suggestion.json() for suggestion in self.suggestions],
            "invalidations": [suggestion.invalidated_json() for suggestion in self.suggestions],
            "rules": [rule.json() for rule in self.rules],
            **self.extent.json(),
        }


def _dearest(tips: list[T]) -> list[T]:
    return sorted(tips, key=lambda tip: tip.rank)[:LISTED]


def _changes_key(request: Request, option: Option) -> bool:
    if option is PER_INPUT:
        return is_batch(request)
    if not request.takes_rules or option.marks <= marks_in(request.entry):
        return False
    return (
        bool(option.rules.ignore)
        or request.under(request.rules + option.rules).applied != request.under(request.rules).applied
    )


def _set_prices(tips: Sequence[Tip], requests: Sequence[Request], hits: Mapping[bytes, int]) -> None:
    used = [request for request in requests if request.entry.miss_id in hits]
    for tip in tips:
        lost = [r.entry for r in paced(used) if any(r.noted(_changes_key, option) for option in tip.options)]
        tip.invalidated = Spend.of(lost)
        tip.invalidated_hits = sum(hits[id_] for id_ in {entry.miss_id for entry in lost} if id_)


def _find(newest_first: Sequence[Request], in_force: InForce) -> tuple[list[Suggestion], list[Rule]]:
    requests = newest_first[::-1]
    rules = parting_rules(linked(requests), in_force) + batch_rules(requests, in_force)
    return _dearest(suggestions(requests, in_force)), _dearest(rules)


async def advise(
    corpus: Corpus, ledger: Ledger, where: Filter, flags: frozenset[str], refused: Sequence[Request] = ()
) -> Advice:
    """`flags` are the marks of the server's own. A flag acts on all requests, whatever `where` selects."""
    requests, extent = await corpus.window(where)
    everything = Filter(scope=where.scope, caller=where.caller)
    affected = requests if where == everything else (await corpus.window(everything)).requests
    in_force = InForce(flags, [request.entry for request in affected + requests])
    fields, rules = await aside(_find, [*refused, *requests], in_force)
    if tips := [*fields, *rules]:
        hits = await ledger.hit_counts(
            {request.entry.miss_id for request in affected if request.entry.miss_id}
        )
        await aside(_set_prices, tips, affected, hits)
    return Advice(fields, rules, extent)
