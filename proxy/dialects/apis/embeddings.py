"""The embeddings and rerank APIs."""

import math
from array import array
from base64 import b64decode
from collections.abc import Sequence

from msgspec.structs import replace

from proxy.dialects.dialect import Dialect
from proxy.dialects.jsontext import Json, as_object, as_objects, as_text, index_of
from proxy.dialects.parser import RequestTraits, ResponseParser, UsageReport
from proxy.dialects.renaming.passages import rerank_places

_NUMBER_TYPE_FIELDS = ("encoding_format", "output_dtype", "embed_dtype", "embedding_type", "endianness")
_FLOAT32_VALUES = (None, "float", "float32", "base64", "native", "little")
"""The values of those fields that leave a vector in base64 as OpenAI sends it."""
_ABSURD = 1e20


def inputs_of(body: Json) -> list[object] | None:
    """List the inputs that get one vector each. Return None if the request has no such list."""
    given = body.get("input")
    if isinstance(given, str) or (isinstance(given, list) and given and isinstance(given[0], int | float)):
        return [given]  # A flat list of numbers is one text's tokens.
    return given if isinstance(given, list) and not any(map(_is_document, given)) else None


def _is_document(item: object) -> bool:
    return isinstance(item, list) and bool(item) and isinstance(item[0], str)


def _read_numbers(data: bytes, float32: bool) -> Sequence[float]:
    """Read a vector's bytes. Integers that were not announced give themselves away as absurd floats."""
    if not float32:
        return array("b", data)
    floats = array("f", data)
    if math.isfinite(sum(floats)) or not any(_ABSURD < abs(number) < math.inf for number in floats):
        return floats
    return array("i", data)  # As many numbers as its neighbours in the batch, which were read as floats.


def are_good_vectors(vectors: Sequence[object], *, float32: bool) -> bool:
    """Tell whether these vectors are of one size, finite, and not all zeros."""
    sizes = set()
    for vector in vectors:
        try:
            if isinstance(vector, str):
                vector = _read_numbers(b64decode(vector, validate=True), float32)
            elif not isinstance(vector, list) or not {float, int}.issuperset(map(type, vector)):
                return False
        except ValueError:
            return False
        if not any(vector) or not (math.isfinite(sum(vector)) or all(map(math.isfinite, vector))):
            return False
        sizes.add(len(vector))
    return len(sizes) <= 1


class _InputOnlyParser(ResponseParser):
    def usage_report(self) -> UsageReport:
        """Name the total as the prompt's tokens, where a server gives only the total."""
        return replace(
            super().usage_report(), fields={"prompt_tokens": self.usage.get("total_tokens")} | self.usage
        )


class EmbeddingsParser(_InputOnlyParser):
    """A document of chunks gets a `data` of its own, or else items that name its `document_index`."""

    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []

    def read_body(self, body: Json) -> None:
        if not isinstance(body.get("data"), list):
            return
        for position, item in enumerate(map(as_object, body["data"])):
            self.note_error(item)
            if isinstance(item.get("data"), list):
                document = {"document_index": index_of(item, position)}
                self._items += [{"index": n} | as_object(c) | document for n, c in enumerate(item["data"])]
            else:
                self._items.append(item)
        self.complete, self.outputs[0].other = True, bool(self._items)

    def is_whole(self, asked: RequestTraits) -> bool:
        items = self._items
        places = {(index_of(item, -1, "document_index"), index_of(item, n)) for n, item in enumerate(items)}
        documents = {document for document, _ in places}
        if documents <= {-1}:
            whole = places == {(-1, n) for n in range(len(items))}
        else:
            whole = len(places) == len(items) and documents == set(range(asked.inputs or len(documents)))
        counted = (asked.chunks or asked.inputs) in (None, len(items))
        vectors = [item.get("embedding") for item in items]
        return whole and counted and are_good_vectors(vectors, float32=asked.float32)


def _read_traits(body: Json, traits: RequestTraits) -> RequestTraits:
    inputs, chunks = inputs_of(body), None
    if inputs is None and isinstance(body.get("input"), list):
        inputs = body["input"]
        chunks = sum(len(item) if _is_document(item) else 1 for item in inputs)
    # Perplexity's models send 8-bit integers unless they are asked for something else.
    float32 = all(body.get(field) in _FLOAT32_VALUES for field in _NUMBER_TYPE_FIELDS) and (
        "encoding_format" in body or "pplx-" not in as_text(body.get("model"))
    )
    count = None if inputs is None else len(inputs)
    return replace(traits, stream=False, inputs=count, chunks=chunks, float32=float32)


EMBEDDINGS = Dialect("embeddings", EmbeddingsParser, own_traits=_read_traits)


def _has_bad_score(result: Json) -> bool:
    """Servers write a failed model's NaN as it is, or as null."""
    score = result.get("relevance_score", result.get("score", 0))
    return score is None or (isinstance(score, float) and not math.isfinite(score))


class RerankParser(_InputOnlyParser):
    def read_body(self, body: Json) -> None:
        results = body.get("results", body.get("data"))  # Some servers name the ranking `data`.
        self.complete = isinstance(results, list) and not any(map(_has_bad_score, as_objects(results)))
        for result in as_objects(results):
            self.note_error(result)
            self.outputs[0].other |= bool(result)


RERANK = Dialect(
    "rerank", RerankParser, places=rerank_places, own_traits=lambda _, traits: replace(traits, stream=False)
)
