"""Where `runic run` listens in on the relay. A plain server has no tape."""

from typing import NamedTuple, Protocol

from proxy.decision.decision import Decision


class Take(NamedTuple):
    """A reply as a caller got it."""

    status: int
    content_type: str
    body: bytes
    broken: bool = False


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

    def adjust(self, decision: Decision) -> Decision:
        """Called once for each request, before anything is looked up."""

    def served(self, asked: Decision | OtherRequest, take: Take | None, params: bytes | None) -> None:
        """The take is None if no reply can be kept. A decision has params if it went to the upstream."""

    def due(self, asked: Decision | OtherRequest) -> Take | None:
        """Offline: what this repeat of the request got when it was recorded, if that is not in the cache."""

    def last(self, asked: Decision | OtherRequest) -> Take | None:
        """Offline: the latest reply that it ever got, for when the cache has none."""

    async def refused(self, asked: Decision | OtherRequest, params: bytes | None, message: str) -> str:
        """Offline: nothing could be served. Returns the message to give."""
