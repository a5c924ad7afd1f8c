"""The embeddings and rerank APIs."""

import math
from array import array
from base64 import b64decode

from proxy.dialects.dialect import Dialect
from proxy.dialects.jsontext import Json, as_object, as_objects, index_of
from proxy.dialects.parser import RequestTraits, ResponseParser
from proxy.dialects.renaming.passages import in_rankings


def inputs_of(body: Json) -> list[object] | None:
    """List the inputs that a request wants a vector for, or None if it has none of a known kind."""
    given = body.get("input")
    if isinstance(given, str) or (isinstance(given, list) and given and isinstance(given[0], int | float)):
        return [given]  # A flat list of numbers is one text's tokens.
    return given if isinstance(given, list) else None


def _is_finite_vector(vector: object) -> bool:
    try:
        if isinstance(vector, str):
            vector = array("f", b64decode(vector, validate=True))
        elif not isinstance(vector, list) or not {float, int}.issuperset(map(type, vector)):
            return False
    except ValueError:
        return False
    return bool(vector) and (math.isfinite(sum(vector)) or all(map(math.isfinite, vector)))


class EmbeddingsParser(ResponseParser):
    def __init__(self) -> None:
        super().__init__()
        self._vectors = 0

    def read_body(self, body: Json) -> None:
        if not isinstance(body.get("data"), list):
            return
        items = [as_object(item) for item in body["data"]]
        for item in items:
            self.note_error(item)
        indexes = {index_of(item, position) for position, item in enumerate(items)}
        self.complete = indexes == set(range(len(items))) and all(
            _is_finite_vector(item.get("embedding")) for item in items
        )
        self._vectors = len(items)
        self.outputs[0].other = bool(items)

    def is_whole(self, asked: RequestTraits) -> bool:
        return asked.inputs in (None, self._vectors)


def _traits(body: Json, traits: RequestTraits) -> RequestTraits:
    inputs = inputs_of(body)
    return traits._replace(stream=False, inputs=None if inputs is None else len(inputs))


EMBEDDINGS = Dialect("embeddings", EmbeddingsParser, own_traits=_traits)


def _has_bad_score(result: Json) -> bool:
    """Servers write a failed model's NaN as it is, or as null."""
    score = result.get("relevance_score", result.get("score", 0))
    return score is None or (isinstance(score, float) and not math.isfinite(score))


class RerankParser(ResponseParser):
    def read_body(self, body: Json) -> None:
        results = body.get("results", body.get("data"))  # Some servers name the ranking `data`.
        self.complete = isinstance(results, list) and not any(map(_has_bad_score, as_objects(results)))
        for result in as_objects(results):
            self.note_error(result)
            self.outputs[0].other |= bool(result)


RERANK = Dialect(
    "rerank", RerankParser, places=in_rankings, own_traits=lambda _, traits: traits._replace(stream=False)
)
