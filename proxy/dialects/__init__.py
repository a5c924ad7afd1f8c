"""For each API: reads usage, judges an answer and converts forms. No I/O, and no clock."""

from proxy.dialects.apis.chat import CHAT
from proxy.dialects.apis.completions import COMPLETIONS
from proxy.dialects.apis.embeddings import EMBEDDINGS
from proxy.dialects.apis.media import IMAGES, SPEECH, TRANSCRIPTIONS
from proxy.dialects.apis.messages import MESSAGES
from proxy.dialects.apis.rerank import RERANK
from proxy.dialects.apis.responses import RESPONSES
from proxy.dialects.dialect import Dialect
from proxy.dialects.reading.reader import Reader
from proxy.dialects.tally import RequestTraits, Verdict

__all__ = ["DIALECTS", "MEDIA_DIALECTS", "Dialect", "Reader", "RequestTraits", "Verdict"]

MEDIA_DIALECTS = {dialect.route: dialect for dialect in (IMAGES, SPEECH, TRANSCRIPTIONS)}
"""Those that are cached only on request."""
DIALECTS: dict[str, Dialect] = {
    dialect.route: dialect for dialect in (CHAT, COMPLETIONS, RESPONSES, MESSAGES, EMBEDDINGS, RERANK)
} | MEDIA_DIALECTS
