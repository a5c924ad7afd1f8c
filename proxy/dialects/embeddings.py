"""The embeddings API."""

from proxy.dialects.dialect import Dialect
from proxy.dialects.jsontext import Json, as_objects
from proxy.dialects.tally import Tally


class EmbeddingsTally(Tally):
    def read_body(self, body: Json) -> None:
        self.complete = isinstance(body.get("data"), list)
        for item in as_objects(body.get("data")):
            self.note_error(item)
            vector = item.get("embedding")
            if vector and isinstance(vector, list | str):  # Numbers, or base64.
                self.outputs[0].other = True


EMBEDDINGS = Dialect("embeddings", EmbeddingsTally)
