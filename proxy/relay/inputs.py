"""An embeddings request as its inputs, each a decision of its own, and the vectors found for them so far."""

from collections.abc import Sequence
from typing import NamedTuple

from proxy.cache.results import Answer
from proxy.decision.decision import Decision, decide
from proxy.decision.rules.pointers import reached
from proxy.decision.scope import Caller
from proxy.dialects import vectors
from proxy.dialects.apis.embeddings import inputs_of
from proxy.dialects.jsontext import Json
from proxy.relay.request import ModelRequest
from storage.records import Entry, Share

VECTOR = "vector"
"""The form of an entry that answers one input. Part of the stored format."""


class Input(NamedTuple):
    """One input of a batch, with the decision that it would be alone."""

    item: object
    decision: Decision
    params: bytes


def _alone(item: object) -> object:
    """As the `input` of a request for it alone."""
    return [item] if isinstance(item, dict) else item


class Inputs:
    """One request's inputs. The vector of each is stored, paid for by this request, or still missing."""

    def __init__(self, request: ModelRequest, body: Json, items: Sequence[object]) -> None:
        self._request = request
        self._body = body
        self._opening = b"{" + vectors.opened({k: v for k, v in body.items() if k != "input"}) + b'"input":'
        self._all = [self._decide(item) for item in items]
        self._counted: set[int] = set()
        self.stored: dict[bytes, Entry] = {}
        self.paid: dict[bytes, Answer] = {}

    @classmethod
    def of(cls, request: ModelRequest) -> "Inputs | None":
        """None if the request cannot be taken apart, and is one decision after all."""
        recipe = request.controls.recipe
        body = request.target.dialect.parse(request.body, request.target.content_type)
        items = inputs_of(body)
        if (
            recipe.explicit is not None
            or not items
            or not all(isinstance(i, str | list | dict) for i in items)
        ):
            return None
        # A pointer into the batch would mean something else in an input that stands alone.
        views = [{"input": view} for view in (body["input"], *map(_alone, items))]
        pointers = (*recipe.rules.ignore, *recipe.rules.preset_ignore)
        if any(reached(view, pointer) for pointer in pointers for view in views):
            return None
        return cls(request, body, items)

    def _decide(self, item: object) -> Input:
        request, labels = self._request, self._request.decision.labels
        alone = self._opening + vectors.dumps(_alone(item)) + b"}"
        decision, params = decide(
            alone, request.target, request.controls, Caller(labels.scope, labels.caller)
        )
        if decision.sample != request.decision.sample:
            decision = decision.with_sample(request.decision.sample)
        return Input(item, decision._replace(form=VECTOR), params)

    def __len__(self) -> int:
        return len(self._all)

    def missing(self) -> list[Input]:
        """The distinct inputs that have no vector yet, in their order."""
        missing: dict[bytes, Input] = {}
        for each in self._all:
            if (key := each.decision.key) not in self.stored and key not in self.paid:
                missing.setdefault(key, each)
        return list(missing.values())

    def body_for(self, some: Sequence[Input]) -> bytes:
        """The request for these inputs alone."""
        if len(some) == len(self._all):
            return self._request.body
        return vectors.dumps(self._body | {"input": [each.item for each in some]})

    def vectors(self) -> list[bytes]:
        return [self._found(each).body for each in self._all]

    def _found(self, each: Input) -> Entry | Answer:
        return self.paid.get(each.decision.key) or self.stored[each.decision.key]

    def repeated_call(self) -> Entry | None:
        """One of the entries, if the inputs are exactly those of one paid call."""
        first, *others = self.stored.values()
        same = first.miss_id and all(other.miss_id == first.miss_id for other in others)
        return first if same and first.batch_inputs == len(self.stored) else None

    def count_reuse(self, *, repeats_a_call: bool = False) -> tuple[int, Share]:
        """What was saved on the inputs that have a vector and were not counted before.

        One use of each paid vector is no saving. A hit that repeats a call has that in its own numbers.
        """
        spent = {*self.paid, *(self.stored if repeats_a_call else ())}
        shares = []
        for place, each in enumerate(self._all):
            key = each.decision.key
            if key in spent:
                spent.remove(key)
            elif place not in self._counted and (key in self.paid or key in self.stored):
                self._counted.add(place)
                shares.append(self._found(each).share or Share())
        saved = Share(sum(share.tokens for share in shares), sum(share.cost_nano_usd for share in shares))
        return len(shares), saved
