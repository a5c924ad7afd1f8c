"""One module per API: it reads usage, judges an answer and converts forms. No I/O, and no clock."""

from proxy.dialects.chat import CHAT
from proxy.dialects.completions import COMPLETIONS
from proxy.dialects.dialect import Dialect
from proxy.dialects.embeddings import EMBEDDINGS
from proxy.dialects.media import IMAGES, SPEECH, TRANSCRIPTIONS
from proxy.dialects.messages import MESSAGES
from proxy.dialects.reader import Reader
from proxy.dialects.rerank import RERANK
from proxy.dialects.responses import RESPONSES
from proxy.dialects.tally import RequestTraits, Verdict

__all__ = ["DIALECTS", "MEDIA_DIALECTS", "Dialect", "Reader", "RequestTraits", "Verdict"]

MEDIA_DIALECTS = {dialect.route: dialect for dialect in (IMAGES, SPEECH, TRANSCRIPTIONS)}
"""Those that are cached only on request."""
DIALECTS: dict[str, Dialect] = {
    dialect.route: dialect for dialect in (CHAT, COMPLETIONS, RESPONSES, MESSAGES, EMBEDDINGS, RERANK)
} | MEDIA_DIALECTS
