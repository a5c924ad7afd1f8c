"""An upstream that answers at once. It skips the web framework, so as never to be the bottleneck."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator
from typing import cast

from benchmarks.throughput.traffic import ANSWER_BYTES, KB, plain_answer, stream_events

SEARCHED_BYTES = 200 * KB
CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_STREAM = re.compile(rb'"stream": ?true')


def _reply(content_type: bytes, body: bytes) -> bytes:
    head = b"HTTP/1.1 200 OK\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n"
    return head % (content_type, len(body)) + body


class Upstream:
    def __init__(self) -> None:
        self.origin = ""
        self.calls = 0
        """Of a model. LiteLLM also asks for the list of models, every five minutes."""
        self.plain = _reply(b"application/json", plain_answer())
        self.stream_about(ANSWER_BYTES)

    def stream_about(self, size: int) -> None:
        self.stream = _reply(b"text/event-stream", b"".join(stream_events(size)))


class _Connection(asyncio.Protocol):
    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._start = b""
        self._unread: int | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        """No client here sends a request before it has the last one's answer."""
        if len(self._start) < SEARCHED_BYTES:
            self._start += data
        if self._unread is not None:
            self._unread -= len(data)
        elif (head_end := self._start.find(b"\r\n\r\n")) >= 0:
            length = CONTENT_LENGTH.search(self._start, 0, head_end)
            self._unread = head_end + 4 + (int(length[1]) if length else 0) - len(self._start)
        if self._unread == 0:
            upstream = self._upstream
            upstream.calls += self._start.startswith(b"POST ")
            self._transport.write(upstream.stream if _STREAM.search(self._start) else upstream.plain)
            self._start, self._unread = b"", None


@contextlib.asynccontextmanager
async def instant_upstream() -> AsyncIterator[Upstream]:
    upstream = Upstream()
    loop = asyncio.get_running_loop()
    async with await loop.create_server(lambda: _Connection(upstream), "127.0.0.1", 0) as server:
        upstream.origin = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        yield upstream
