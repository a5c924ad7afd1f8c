"""An upstream and a caller that write raw bytes, for what no HTTP library would send."""

import asyncio
import contextlib
import json
import re
import socket
import struct
from collections import deque
from urllib.parse import urlsplit

import aiohttp

from tests import answers
from tests.client import CHAT, KEY, until

CLOSE, RESET = object(), object()
LAST_CHUNK = b"0\r\n\r\n"
CHUNKED = "Transfer-Encoding: chunked"
JSON, EVENTS = "Content-Type: application/json", "Content-Type: text/event-stream"


def _lines(*lines):
    return "\r\n".join((*lines, "", "")).encode("latin-1")


def head(*headers, status=200):
    return _lines(f"HTTP/1.1 {status} Status", *headers)


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def whole(body, *headers):
    return head(*headers, f"Content-Length: {len(body)}", "Connection: close") + body


PLAIN_HEAD = head(JSON, CHUNKED, "Connection: close")
STREAM_HEAD = head(EVENTS, CHUNKED, "Connection: close")


def reset(writer):
    linger = struct.pack("ii", 1, 0)
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
    writer.transport.abort()


async def _skip_body(reader, request_head):
    if re.search(rb"(?im)^transfer-encoding: chunked", request_head):
        while size := int(await reader.readuntil(b"\r\n"), 16):
            await reader.readexactly(size + 2)
    elif length := re.search(rb"(?im)^content-length: (\d+)", request_head):
        for left in range(int(length[1]), 0, -(2**16)):
            await reader.readexactly(min(left, 2**16))


class RawUpstream:
    """One call a connection. Unless told to, it never hangs up first, so a forgotten socket stays open."""

    def __init__(self):
        self.url = None
        self.calls = 0
        self.sent_bytes = 0
        self.usual = (whole(answers.chat(), JSON),)
        self.reads_bodies = True
        self._scripts = deque()
        self._tasks = set()

    def reply(self, *steps):
        """Script the next call. A step is bytes, an event to wait for, CLOSE or RESET."""
        self._scripts.append(steps)

    async def called(self, times=1):
        await until(lambda: self.calls >= times, 60)

    async def _play(self, steps, writer):
        for step in steps:
            if step is CLOSE:
                writer.close()
            elif step is RESET:
                reset(writer)
            elif isinstance(step, asyncio.Event):
                await step.wait()
            else:
                writer.write(step)
                await writer.drain()
                self.sent_bytes += len(step)

    async def _handle(self, reader, writer):
        self._tasks.add(task := asyncio.current_task())
        playing = None
        try:
            with contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
                request_head = await reader.readuntil(b"\r\n\r\n")
                await (_skip_body(reader, request_head) if self.reads_bodies else asyncio.Event().wait())
                self.calls += 1
                steps = self._scripts.popleft() if self._scripts else self.usual
                if request_head.startswith(b"HEAD "):
                    steps = (head("Connection: close"),)
                playing = asyncio.create_task(self._play(steps, writer))
                await reader.read()
        finally:
            writer.transport.abort()
            if playing:
                playing.cancel()
                with contextlib.suppress(asyncio.CancelledError):  # `hang_up` may come just now.
                    await asyncio.gather(playing, return_exceptions=True)
            self._tasks.discard(task)

    async def hang_up(self):
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks)

    @contextlib.asynccontextmanager
    async def serving(self):
        server = await asyncio.start_server(self._handle, "127.0.0.1", 0, backlog=8192, limit=2**20)
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/api/v1"
        try:
            yield self
        finally:
            server.close()
            await self.hang_up()


def request_head(*headers, path=CHAT):
    return _lines(f"POST {path} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {KEY}", *headers)


def request(body, *headers):
    data = json.dumps(body).encode()
    return request_head(*headers, f"Content-Length: {len(data)}") + data


@contextlib.asynccontextmanager
async def calling(origin, data=b""):
    """A connection that has sent `data`, and takes in little more than it is asked to read."""
    url = urlsplit(origin)
    reader, writer = await asyncio.open_connection(url.hostname, url.port)
    try:
        writer.write(data)
        yield reader, writer
    finally:
        writer.transport.abort()


async def status_of(reader, timeout_s=30):
    async with asyncio.timeout(timeout_s):
        return int((await reader.readuntil(b"\r\n\r\n")).split()[1])


async def drain(response, into=None):
    """All that arrives, and whether it ended cleanly."""
    body = bytearray() if into is None else into
    try:
        async for data in response.content.iter_any():
            body += data
    except aiohttp.ClientError:
        return bytes(body), False
    return bytes(body), True
