"""Takes replayed thinking out of a request that the upstream has refused because of it.

Newer Claude models bind a thinking block's signature to the prompt before it. A hit under a rule hands out a
block that was made for a slightly different prompt, and the conversation's next miss sends it back.
"""

import re

from proxy import limits
from proxy.dialects.jsontext import Json, as_objects, as_text, dumps
from proxy.dialects.request_body import parse_object
from proxy.util.lru import Lru

MOST_ERROR_BYTES = 64 * limits.KIB
_REMEMBERED_BYTES = 8 * limits.MIB
_BYTES_PER_SEAL = 200
_SEAL_FIELDS = ("signature", "data", "encrypted_content")
_SEAL = re.compile(rb'"(?:%b)": ?"([^"]{8,})"' % "|".join(_SEAL_FIELDS).encode())
_REFUSED = re.compile(rb"Invalid `?(?:signature|data)`? in `?(?:redacted_)?thinking")
_THINKING_TYPES = ("thinking", "redacted_thinking", "reasoning")


def refuses_thinking(error_body: bytes) -> bool:
    return _REFUSED.search(error_body) is not None


class ReplayedThinking:
    """The thinking blocks that this process has served under rules, known by their signatures."""

    def __init__(self, *, has_peers: bool) -> None:
        """What a peer served cannot be known, so with peers every block counts as replayed."""
        self._has_peers = has_peers
        self._seals: Lru[int, bool] = Lru(_REMEMBERED_BYTES)

    def note(self, answer: bytes) -> None:
        if b"thinking" in answer or b"reasoning" in answer:
            for seal in _SEAL.findall(answer):
                self._seals.put(hash(seal.replace(b"\\/", b"/").decode("latin-1")), True, _BYTES_PER_SEAL)

    def _may_be_replayed(self, block: object) -> bool:
        if not isinstance(block, dict) or not as_text(block.get("type")).startswith(_THINKING_TYPES):
            return False
        return self._has_peers or any(self._seals.get(hash(as_text(block.get(f)))) for f in _SEAL_FIELDS)

    def _prune(self, holder: Json, field: str) -> bool:
        blocks = holder.get(field)
        if not isinstance(blocks, list):
            return False
        holder[field] = [block for block in blocks if not self._may_be_replayed(block)]
        return len(holder[field]) < len(blocks)

    def remove_from(self, request_body: bytes) -> bytes | None:
        """Return the request without its replayed blocks, or None if it has none."""
        body = parse_object(request_body)
        messages = as_objects(body.get("messages"))
        pruned = [m for m in messages if self._prune(m, "content") | self._prune(m, "reasoning_details")]
        if emptied := {id(message) for message in pruned if message.get("content") == []}:
            body["messages"] = [message for message in body["messages"] if id(message) not in emptied]
        return dumps(body) if self._prune(body, "input") or pruned else None
