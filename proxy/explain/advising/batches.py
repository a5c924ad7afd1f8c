"""The batches of embeddings that paid again for inputs of earlier ones."""

from collections import defaultdict
from collections.abc import Iterable

from proxy.explain.advising.in_force import InForce
from proxy.explain.advising.tips import PER_INPUT, Rule
from proxy.explain.requests.profile import EMBEDDINGS, profile_of
from proxy.explain.requests.request import Request
from proxy.util.pacing import paced


def is_batch(request: Request) -> bool:
    """Whether `--embeddings per-input` would take it apart."""
    return (
        request.entry.labels.route == EMBEDDINGS
        and request.entry.share is None
        and request.takes_rules
        and not any(pointer.split("/")[1] in ("input", "*") for pointer in request.rules.ignore)
    )


def batch_rules(oldest_first: Iterable[Request], in_force: InForce) -> list[Rule]:
    rule = Rule((PER_INPUT,))
    embedded: dict[tuple[object, ...], set[int]] = defaultdict(set)
    for request in paced(filter(is_batch, oldest_first)):
        entry, labels, inputs = request.entry, request.entry.labels, profile_of(request).inputs
        earlier = embedded[labels.scope, labels.intent, labels.session, entry.sample, entry.context]
        repeated = sum(each in earlier for each in inputs)
        earlier.update(inputs)
        if repeated and not entry.replaces and in_force.lacking(rule.options, entry):
            rule.missed.append(entry)
            rule.inputs += len(inputs)
            rule.inputs_repeated += repeated
    return [rule] if rule.missed else []
