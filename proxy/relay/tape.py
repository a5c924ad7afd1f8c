"""Where `runic run` listens in on the relay. A plain server has no tape."""

from typing import NamedTuple, Protocol

from proxy.decision.decision import Decision
from proxy.errors import RefusalError
from storage.interfaces import Cache


class Take(NamedTuple):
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


class Tape(Protocol):
    @property
    def portable(self) -> bool:
        """Whether it keeps replies for another machine to replay."""

    @property
    def recorded(self) -> Cache | None:
        """Every recorded request, stored or not, to compare a miss with."""

    def adjust(self, decision: Decision) -> Decision:
        """Called once for each request, before anything is looked up."""

    def served(self, asked: Decision | OtherRequest, take: Take | None, params: bytes | None) -> None:
        """The take is None if no reply can be kept. A decision has params if it went to the upstream."""

    def due(self, asked: Decision | OtherRequest) -> Take | None:
        """Offline: what this repeat of the request got when it was recorded, if that is not in the cache."""

    def last(self, asked: Decision | OtherRequest) -> Take | None:
        """Offline: the latest reply that it ever got, for when the cache has none."""

    def refused(self, asked: Decision | OtherRequest, refusal: RefusalError, params: bytes | None) -> None:
        """Nothing could be served, and the upstream was not to be called."""
