"""What follows an answer as it arrives, and the choice of a reader for its shape."""

from collections.abc import Callable
from typing import Protocol

from proxy.dialects.shape import Shape, Sniffer, labelled
from proxy.dialects.tally import RequestTraits, Verdict


class ShapeReader(Protocol):
    """Reads answers of one shape. `Reader` says what each member means."""

    @property
    def ended(self) -> bool: ...

    @property
    def finished(self) -> bool: ...

    def feed(self, chunk: bytes) -> int: ...

    def overflow(self) -> None: ...

    def finish(self, asked: RequestTraits, *, limit_in_signature: bool) -> Verdict: ...


class Reader:
    """Follows one 200 answer. It never raises, and where the bytes were cut makes no difference."""

    __slots__ = ("_inner", "_make", "_released", "_shape", "_sniffer", "_start", "content_type")

    def __init__(self, make: Callable[[Shape], ShapeReader], content_type: str) -> None:
        self.content_type = content_type
        """As given, unless the body has shown that to be wrong about whether it is a stream."""
        self._make = make
        self._shape = labelled(content_type)
        self._inner = make(self._shape)
        self._sniffer: Sniffer | None = Sniffer(content_type)
        self._start: list[bytes] = []
        self._released = 0

    @property
    def ended(self) -> bool:
        """A stream's terminal event has been seen."""
        return self._inner.ended

    @property
    def finished(self) -> bool:
        """A stream's output has finished. Its usage and its terminal event may be still to come."""
        return self._inner.finished

    def feed(self, chunk: bytes) -> int:
        """How many of all the bytes fed so far may go to the caller before the answer is committed."""
        if self._sniffer is not None:
            self._sniff(self._sniffer, chunk)
        if (released := self._inner.feed(chunk)) > self._released:
            self._released = released
        return self._released

    def overflow(self) -> None:
        """The answer is past the entry limit: from now on read only its usage, in bounded memory."""
        self._sniffer, self._start = None, []
        self._inner.overflow()

    def finish(self, asked: RequestTraits, *, limit_in_signature: bool) -> Verdict:
        """Judges what was fed, as a body that was closed cleanly. To be called once."""
        return self._inner.finish(asked, limit_in_signature=limit_in_signature)

    def _sniff(self, sniffer: Sniffer, chunk: bytes) -> None:
        if (shape := sniffer.feed(chunk)) is None:
            self._start.append(chunk)
            return
        if shape is not self._shape:
            if Shape.STREAM in (shape, self._shape):
                self.content_type = "text/event-stream" if shape is Shape.STREAM else "application/json"
            self._inner = self._make(shape)
            self._inner.feed(b"".join(self._start))
        self._sniffer, self._start = None, []
