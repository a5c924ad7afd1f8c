"""Reads a streamed answer as it arrives, and holds back its terminal event."""

from functools import cache

from proxy.dialects.jsontext import as_text, load_object
from proxy.dialects.sse import DONE, HEAD_BYTES, Framer, SseEvent
from proxy.dialects.tally import RequestTraits, Tally, Verdict


class StreamReader:
    __slots__ = ("_framer", "_overflowed", "_released", "_tally", "ended")

    def __init__(self, tally: Tally) -> None:
        self.ended = False
        self._tally = tally
        self._framer = Framer()
        self._released = 0
        self._overflowed = False

    @property
    def finished(self) -> bool:
        return self.ended or self._tally.finished

    def feed(self, chunk: bytes) -> int:
        for event in self._framer.feed(chunk):
            self._read(event)
        if self._overflowed:
            self._tally.forget()
        if not self.ended:
            self._released = max(self._released, self._safe_bytes())
        return self._released

    def overflow(self) -> None:
        self._overflowed = True
        self._tally.forget()

    def finish(self, asked: RequestTraits, *, limit_in_signature: bool) -> Verdict:
        for event in self._framer.close():
            self._read(event)
        if not self.ended:
            self._tally.read_close()
        return self._tally.verdict(asked, limit_in_signature, streamed=True)

    def _read(self, event: SseEvent) -> None:
        tally = self._tally
        if event.data == DONE:
            if not self.ended:
                tally.read_done()
                self._end(event)
            return
        name = event.name.decode("latin-1")
        value = load_object(event.data) if event.data else {}
        kind = (value and as_text(value.get("type"))) or name
        tally.note_error(value or {}, "error" if name == "error" else kind)
        if self.ended:
            return
        terminal = kind in tally.terminal_types or name in tally.terminal_types
        if value is None:
            tally.unreadable = True
            terminal = terminal or _squeezed(event.data).startswith(_data_starts(tally.terminal_types))
        elif event.data:
            tally.read_event(kind, value)
        if terminal:
            self._end(event)

    def _end(self, event: SseEvent) -> None:
        self.ended = True
        self._released = max(self._released, event.start)

    def _safe_bytes(self) -> int:
        """How far the stream can go out, whatever its unfinished event turns out to be."""
        framer, types = self._framer, self._tally.terminal_types
        if framer.start is None and not framer.line:
            return framer.fed
        # Holding an oversized event from its start would take memory without bound.
        if not framer.oversized and (
            framer.name.decode("latin-1") in types
            or (framer.data and _may_start(framer.data, _data_starts(types)))
            or (framer.line and _may_start(framer.line_head, _line_starts(types)))
        ):
            return framer.line_start if framer.start is None else framer.start
        brace = framer.brace
        return framer.fed if brace is None else brace


@cache
def _data_starts(types: frozenset[str]) -> tuple[bytes, ...]:
    return (DONE, *(f'{{"type":"{kind}"'.encode() for kind in types))


@cache
def _line_starts(types: frozenset[str]) -> tuple[bytes, ...]:
    names = (f"event:{kind}".encode() for kind in types)
    return (*names, *(b"data:" + start for start in _data_starts(types)))


def _squeezed(text: bytes | bytearray) -> bytes:
    return b"".join(text[:HEAD_BYTES].split())


def _may_start(text: bytearray, starts: tuple[bytes, ...]) -> bool:
    head = _squeezed(text)
    return head.startswith(starts) or any(start.startswith(head) for start in starts)
