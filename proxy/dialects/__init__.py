"""One module per API: it reads usage, judges an answer and converts forms. No I/O, and no clock."""

from proxy.dialects.chat import CHAT
from proxy.dialects.completions import COMPLETIONS
from proxy.dialects.dialect import Dialect, Reader
from proxy.dialects.embeddings import EMBEDDINGS
from proxy.dialects.messages import MESSAGES
from proxy.dialects.rerank import RERANK
from proxy.dialects.responses import RESPONSES
from proxy.dialects.tally import RequestTraits, Verdict

__all__ = ["DIALECTS", "Dialect", "Reader", "RequestTraits", "Verdict"]

DIALECTS: dict[str, Dialect] = {
    dialect.route: dialect for dialect in (CHAT, COMPLETIONS, RESPONSES, MESSAGES, EMBEDDINGS, RERANK)
}
