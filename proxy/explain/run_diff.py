"""Compares two runs, and finds where each conversation parted.

Calls that asked the same are paired first, wherever they stand, since parallel conversations interleave by
chance. Two runs part at the first pair whose answers differ, or else at the first call that has no pair. All
that follows in that conversation is a consequence, and only counted.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from proxy.decision.aliases import rules_of
from proxy.decision.policy import Reason
from proxy.dialects.jsontext import Json
from proxy.explain.differences import Difference, find_differences, share_changed
from proxy.explain.kept_requests import KeptRequest
from proxy.explain.rule_search import Comparison, compare
from proxy.explain.run_calls import LoggedCall, answer_text, read_calls, read_step, restore_values, run_json
from proxy.explain.wording import DIFFERENCES_IN_A_LINE, comparison_json, conclusion_lines, difference_lines
from proxy.util.offload import offload_if_large
from proxy.util.rules import Rules
from proxy.util.units import counted, show_spend, to_nano_usd, usd
from storage.interfaces import Store
from storage.records import Filter, Run, Step

LISTED_PARTINGS = 100
LISTED_ACTIONS = 10
MOST_CANDIDATES = 20
"""How many unpaired calls of the other run are weighed as a call's counterpart."""


class Divergence(NamedTuple):
    """The first calls that differ in one conversation. None if a run made no such call."""

    a: LoggedCall | None
    b: LoggedCall | None
    cause: str


def _pair_by(
    keys_of: Callable[[LoggedCall], Iterable[Hashable]],
    a: Sequence[LoggedCall],
    b: Sequence[LoggedCall],
    pairs: dict[LoggedCall, LoggedCall],
) -> None:
    """Pair the calls that are still single and share a key, in order. `pairs` leads both ways."""
    waiting: dict[Hashable, deque[LoggedCall]] = defaultdict(deque)
    for call in a:
        for key in keys_of(call):
            waiting[key].append(call)
    for call in b:
        for queue in [waiting[key] for key in keys_of(call)]:
            while queue and call not in pairs:
                if (other := queue.popleft()) not in pairs:
                    pairs[call], pairs[other] = other, call


def _pair_changed(a: Sequence[LoggedCall], b: Sequence[LoggedCall]) -> Iterator[Divergence]:
    """Pair calls that stand in the same place and asked something else: by their question, then in order."""
    pairs: dict[LoggedCall, LoggedCall] = {}
    _pair_by(lambda call: [(call.step.labels.route, call.preview)], a, b, pairs)
    single = deque(call for call in a if call not in pairs)
    candidates: list[LoggedCall] = []
    for call in b:
        while single and len(candidates) < MOST_CANDIDATES:
            candidates.append(single.popleft())
        if (other := pairs.get(call)) is None and candidates:
            words = (call.preview or "").split()
            other = min(candidates, key=lambda each: share_changed((each.preview or "").split(), words))
            candidates.remove(other)
        yield Divergence(other, call, "request")
    yield from (Divergence(call, None, "request") for call in (*candidates, *single))


def _pair_same(a: Sequence[LoggedCall], b: Sequence[LoggedCall]) -> dict[LoggedCall, LoggedCall]:
    """Pair the calls that asked the same, first those with the same answer, then those of one upstream."""
    pairs: dict[LoggedCall, LoggedCall] = {}
    _pair_by(lambda call: [(key, call.answer) for key in call.request_keys], a, b, pairs)
    _pair_by(lambda call: [(key, call.step.labels.upstream) for key in call.request_keys], a, b, pairs)
    return pairs


def _missed_for_names(step: Step) -> bool:
    """Tell whether a call equalled a stored one under the rules, whose answer could not serve it."""
    return bool(step.event and step.event.reason == Reason.NAMES)


def _find_divergences(
    a: Sequence[LoggedCall], b: Sequence[LoggedCall], pairs: dict[LoggedCall, LoggedCall]
) -> Iterator[Divergence]:
    """Follow the conversations of both runs from their first calls, for as long as they are alike."""
    waiting = [[[call for call in calls if call.previous is None] for calls in (a, b)]]
    while waiting:
        next_a, next_b = waiting.pop()
        for call in next_b:
            if other := pairs.get(call):
                if other.answer == call.answer or None in (other.answer, call.answer):
                    waiting.append([other.branches, call.branches])
                else:
                    yield Divergence(other, call, "request" if _missed_for_names(call.step) else "answer")
        yield from _pair_changed(*([c for c in calls if c not in pairs] for calls in (next_a, next_b)))


def _calls_from(first: LoggedCall | None) -> list[LoggedCall]:
    """List a call and all that continue it."""
    found = [first] if first else []
    for call in found:
        found += call.branches
    return sorted(found, key=lambda call: call.n)


def _calls_summary_json(calls: Sequence[LoggedCall]) -> Json:
    return {
        "calls": [call.n for call in calls],
        "did": [call.answer_preview for call in calls if call.answer_preview][:LISTED_ACTIONS],
        "tokens": sum(call.usage.tokens for call in calls),
        "costUsd": usd(sum(call.usage.cost_nano_usd for call in calls)),
        "costSpentUsd": usd(sum(call.usage.cost_nano_usd for call in calls if call.kind == "miss")),
        "listPriceUsd": usd(sum(call.usage.list_price_nano_usd for call in calls)),
    }


def _compare_answers(a: Step, b: Step) -> Comparison:
    if a.status != b.status:
        return Comparison([Difference(("status",), b"%d" % a.status, b"%d" % b.status)])
    was, now = (answer_text(restore_values(step.entries[0], step)) for step in (a, b))
    return Comparison(list(find_differences(was, now, ("answer",))))


def _compare_requests(a: Step, b: Step) -> Comparison:
    was, now = (restore_values(step.entries[0], step) for step in (a, b))
    if _missed_for_names(b):
        found = compare(KeptRequest.of(was), KeptRequest.of(now), Rules())
        return Comparison(found.differences, objection="it may depend on the hidden text that changed")
    if b.event and b.event.kind == "hit":  # It needs no advice. Its entry may be older than the rules.
        rules = rules_of(was) + rules_of(now)
        stored, sent = map(KeptRequest.of, (a.entries[0], b.entries[0]) if rules else (was, now))
        found = compare(stored, sent, rules)
        return Comparison(found.differences, found.other)
    return compare(KeptRequest.of(a.entries[0]), KeptRequest.of(now))


async def _compare_steps(a: Step | None, b: Step | None, cause: str) -> tuple[str, Comparison]:
    """Compare the steps at which two runs parted, and settle whether a request or an answer was the cause."""
    if not (a and b and a.entries and b.entries):
        return cause, Comparison()
    if cause == "answer":
        return cause, _compare_answers(a, b)
    found = await offload_if_large(a.entries[0].size + b.entries[0].size, _compare_requests, a, b)
    # Under rules, the same request in a fork or another trial has no key in common with the first.
    is_same = not found.differences and {each.steps for each in found.other} == {("session",)}
    if is_same and (answers := _compare_answers(a, b)).differences:
        return "answer", answers
    return cause, found


async def _divergence_json(store: Store, runs: tuple[Run, Run], parting: Divergence, where: Filter) -> Json:
    calls = zip(runs, parting[:2], strict=True)
    a, b = [await read_step(store, run, call.step.number, where) if call else None for run, call in calls]
    cause, found = await _compare_steps(a, b, parting.cause)
    sides = ("stored", "sent") if cause == "request" else ("before", "now")
    return {
        "a": parting.a and parting.a.n,
        "b": parting.b and parting.b.n,
        "cause": cause,
        **comparison_json(found),
        "advice": [*difference_lines(found, DIFFERENCES_IN_A_LINE, sides), *conclusion_lines(found)],
        "conclusion": conclusion_lines(found),
        "after": {
            "a": _calls_summary_json(_calls_from(parting.a)),
            "b": _calls_summary_json(_calls_from(parting.b)),
        },
    }


async def diff_json(store: Store, a: Run, b: Run, where: Filter, limit: int = LISTED_PARTINGS) -> Json:
    old, new = [[call for call in await read_calls(store, run, where) if not call.retried] for run in (a, b)]
    pairs = _pair_same(old, new)
    parted = list(_find_divergences(old, new, pairs))
    parted.sort(key=lambda each: (not each.b, (each.b or each.a or old[0]).n))
    partings = [await _divergence_json(store, (a, b), each, where) for each in parted[:limit]]
    return {
        "a": run_json(a),
        "b": run_json(b),
        "partings": partings,
        "partingsLeftOut": len(parted) - len(partings),
        "unreached": _calls_summary_json([call for call in old if call not in pairs or pairs[call].failed]),
    }


def describe_rest(rest: Json) -> str:
    cost = show_spend(rest["tokens"], to_nano_usd(rest["costUsd"]), to_nano_usd(rest["listPriceUsd"]))
    return f"{counted(len(rest['calls']), 'call')} that cost {cost}"


def describe_divergence(parting: Json) -> list[str]:
    """Say where the later run parted from the earlier, and then what differed and what to do."""
    a, b = parting["a"], parting["b"]
    if b is None:
        return [f"by never making that run's call {a}."]
    if a is None:
        return [f"at call {b}, which that run never made."]
    place = f"at call {b}" if a == b else f"at call {b} (there call {a})"
    what = "the request changed" if parting["cause"] == "request" else "the same request got another answer"
    return [f"{place}: {what}.", *parting["advice"]]
