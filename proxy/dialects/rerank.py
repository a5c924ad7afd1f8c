"""The rerank API."""

from proxy.dialects.dialect import Dialect
from proxy.dialects.jsontext import Json, as_objects
from proxy.dialects.passages import in_rankings
from proxy.dialects.tally import Tally


class RerankTally(Tally):
    def read_body(self, body: Json) -> None:
        results = body.get("results", body.get("data"))  # Some servers name the ranking `data`.
        self.complete = isinstance(results, list)
        for result in as_objects(results):
            self.note_error(result)
            self.outputs[0].other |= bool(result)


RERANK = Dialect(
    "rerank", RerankTally, places=in_rankings, own_traits=lambda _, traits: traits._replace(stream=False)
)
