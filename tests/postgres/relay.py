"""A loopback relay in front of the test's own PostgreSQL, which can lose what passes through it."""

import asyncio
import contextlib
from dataclasses import dataclass
from urllib.parse import urlsplit

_COMMITTED = b"Z\0\0\0\x05I"
"""The server's word that it is ready, with no transaction open."""


@dataclass
class _Link:
    near: asyncio.StreamWriter
    far: asyncio.StreamWriter
    asked: bool = False
    stale: bool = False
    silent: bool = False

    def cut(self):
        self.near.transport.abort()
        self.far.transport.abort()


class Relay:
    def __init__(self, url):
        self._target = urlsplit(url)
        self.url = None
        self.round_trips = 0
        self.lose_commit_replies = 0
        self.silent = False
        """Connections, new ones included, stay open and carry nothing."""
        self.freeze_after = None
        """Text that a client sends. It gets through, and nothing of that client's after it."""
        self.froze = asyncio.Event()
        self._links = []
        self._tasks = []

    def go_stale(self):
        """As after the server's machine restarted: each connection is reset when it is next used."""
        for link in self._links:
            link.stale = True

    def cut(self):
        for link in self._links:
            link.cut()

    async def _up(self, reader, link):
        while (data := await reader.read(2**16)) and not link.stale:
            if self.silent or link.silent:
                link.silent = True
                continue
            if self.freeze_after and self.freeze_after in data:
                data = data[: data.index(self.freeze_after) + len(self.freeze_after)]
                link.silent, self.freeze_after = True, None
                self.froze.set()
            link.asked = True
            link.far.write(data)

    async def _down(self, reader, link):
        while data := await reader.read(2**16):
            if self.lose_commit_replies and data.endswith(_COMMITTED):
                self.lose_commit_replies -= 1
                return
            self.round_trips += link.asked
            link.asked = False
            link.near.write(data)

    async def _pump(self, direction, reader, link):
        with contextlib.suppress(ConnectionError):
            await direction(reader, link)
        link.cut()

    async def _accept(self, near_reader, near):
        far_reader, far = await asyncio.open_connection("127.0.0.1", self._target.port)
        link = _Link(near, far)
        self._links.append(link)
        for direction, reader in (self._up, near_reader), (self._down, far_reader):
            self._tasks.append(asyncio.create_task(self._pump(direction, reader, link)))

    @contextlib.asynccontextmanager
    async def serving(self):
        server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        port = server.sockets[0].getsockname()[1]
        self.url = self._target.geturl().replace(f":{self._target.port}/", f":{port}/")
        try:
            yield self
        finally:
            server.close()
            self.cut()
            await asyncio.gather(*self._tasks)
