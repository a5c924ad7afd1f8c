"""The rerank API."""

import math

from proxy.dialects.dialect import Dialect
from proxy.dialects.jsontext import Json, as_objects
from proxy.dialects.renaming.passages import in_rankings
from proxy.dialects.tally import Tally


def _has_bad_score(result: Json) -> bool:
    """Servers write a failed model's NaN as it is, or as null."""
    score = result.get("relevance_score", result.get("score", 0))
    return score is None or (isinstance(score, float) and not math.isfinite(score))


class RerankTally(Tally):
    def read_body(self, body: Json) -> None:
        results = body.get("results", body.get("data"))  # Some servers name the ranking `data`.
        self.complete = isinstance(results, list) and not any(map(_has_bad_score, as_objects(results)))
        for result in as_objects(results):
            self.note_error(result)
            self.outputs[0].other |= bool(result)


RERANK = Dialect(
    "rerank", RerankTally, places=in_rankings, own_traits=lambda _, traits: traits._replace(stream=False)
)
