"""Where another part can listen in on the relay, or answer in its place."""

from collections.abc import Iterable
from typing import NamedTuple

from proxy.cache.response import CachedResponse
from proxy.decision.decision import Decision
from proxy.errors import RefusalError
from proxy.relay.request import ModelRequest


class RecordedResponse(NamedTuple):
    """A reply as a caller got it."""

    status: int
    content_type: str
    body: bytes
    broken: bool = False
    source: bytes | None = None
    """If it is a stored answer: the id of its miss, or empty if it has none."""


class OtherRequest(NamedTuple):
    """A request on a route that is not cached."""

    method: str
    path: str
    query: str
    body_sha256: str


Asked = Decision | OtherRequest


class RelayHooks:
    """The hooks, in the order of a request's way. These do nothing, and are those of a plain server."""

    listening = False
    """Whether `served` is called on the cached routes, which costs a copy of each reply."""
    sees_relayed = False
    """Whether it is called on the other routes. Their requests are then read whole, to be told apart."""

    def adjust(self, request: ModelRequest) -> None:
        """Called once for each request on a cached route, before anything else. It may change the request."""

    def answer_first(self, asked: Asked) -> RecordedResponse | None:
        """A reply to send without looking anything up."""
        return None

    def answer_last(self, asked: Asked) -> RecordedResponse | None:
        """A reply to send where the cache has none, and the upstream may not be called."""
        return None

    def hit(self, decision: Decision, response: CachedResponse) -> None:
        """A stored answer is being served."""

    def used(self, keys: Iterable[bytes]) -> None:
        """A reply was put together from the vectors that are stored under these keys."""

    def served(self, asked: Asked, response: RecordedResponse | None, params: bytes | None) -> None:
        """A call has ended. The response is None if it cannot be kept. Its maker alone has the params."""

    def refused(self, asked: Asked, refusal: RefusalError, params: bytes | None) -> None:
        """Nothing could be served, and the upstream was not to be called."""
