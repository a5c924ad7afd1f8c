"""For each API: matches its paths, reads usage, judges an answer and converts forms. No I/O, and no clock."""

from functools import lru_cache

from proxy.dialects.apis.chat import CHAT, COMPLETIONS
from proxy.dialects.apis.embeddings import EMBEDDINGS, RERANK
from proxy.dialects.apis.gemini import BATCH_EMBED_CONTENTS, EMBED_CONTENT, GENERATE_CONTENT
from proxy.dialects.apis.media import IMAGES, SPEECH, TRANSCRIPTIONS
from proxy.dialects.apis.messages import MESSAGES
from proxy.dialects.apis.responses import RESPONSES
from proxy.dialects.dialect import Dialect
from proxy.dialects.jsontext import Json, as_object, as_objects
from proxy.dialects.parser import RequestTraits, ResponseParser
from proxy.dialects.reader import Reader

__all__ = ["DIALECTS", "MEDIA_DIALECTS", "Dialect", "Reader", "RequestTraits", "dialect_for", "usage_only"]

MEDIA_DIALECTS = {dialect.route: dialect for dialect in (IMAGES, SPEECH, TRANSCRIPTIONS)}
"""Those that are cached only on request."""
_GEMINI = (GENERATE_CONTENT, EMBED_CONTENT, BATCH_EMBED_CONTENTS)
DIALECTS: dict[str, Dialect] = {
    dialect.route: dialect
    for dialect in (CHAT, COMPLETIONS, RESPONSES, MESSAGES, EMBEDDINGS, RERANK, *_GEMINI)
} | MEDIA_DIALECTS


@lru_cache(maxsize=256)
def dialect_for(path: str) -> Dialect | None:
    """Find the dialect of a path below an upstream's base URL."""
    return next((dialect for dialect in DIALECTS.values() if dialect.match(path)), None)


class _UsageParser(ResponseParser):
    """Notes the id and the usage of an answer whose API is not known."""

    token_fields = ()
    terminal_types = frozenset().union(*(dialect.parser.terminal_types for dialect in DIALECTS.values()))

    def read_event(self, kind: str, event: Json) -> None:
        for holder in (event, as_object(event.get("response")), as_object(event.get("message"))):
            self.note_id(holder)
            if usage := as_object(holder.get("usage")):
                self.usage |= {name: value for name, value in usage.items() if value is not None}
                self.usage_final = kind != "message_start"
        self.finished |= any(choice.get("finish_reason") for choice in as_objects(event.get("choices")))


def usage_only(route: str) -> Dialect:
    """Make a dialect for a route that has none. It reads only the usage and the id."""
    return Dialect(route, _UsageParser)
