"""A proxy under test, and the checks that every fault must leave true."""

import asyncio
import contextlib
import json
import os
import re
import sqlite3
import sys
from pathlib import Path

import aiohttp
import psutil

from benchmarks.launch import launched
from proxy.limits import MIB
from tests.client import KEY, Client, runic, until
from tests.faults import limited

SOAK = os.environ.get("SOAK") == "1"
MEMORY_CAP_BYTES = 1024 * MIB
PATIENCE_S = 30


def sized(short, soak):
    return soak if SOAK else short


def lowered(**limits):
    """Limits for the short run. The soak keeps the real ones."""
    return {} if SOAK else limits


def session_for(origin):
    """With no idle connections, so that any socket the proxy still has is a leak."""
    connector = aiohttp.TCPConnector(limit=0, force_close=True)
    return aiohttp.ClientSession(origin, connector=connector, cookie_jar=aiohttp.DummyCookieJar())


class Rig(Client):
    def __init__(self, origin, session, pid):
        super().__init__(origin, session)
        self.os_process = psutil.Process(pid)
        self._idle_sockets = self._sockets()

    def _sockets(self):
        # Not files: SQLite opens those as it needs them.
        return self.os_process.num_fds() - len(self.os_process.open_files())

    async def gauge(self, name):
        text = (await self.get("/metrics", key=None)).body.decode()
        return float(re.search(rf"^runic_{name} (\S+)$", text, re.MULTILINE)[1])

    async def reaches(self, name, value, timeout_s=PATIENCE_S):
        async def reached():
            return await self.gauge(name) == value or await asyncio.sleep(0.02)

        await until(reached, timeout_s)

    async def health(self):
        reply = await self.get("/healthz")
        return reply.status, reply.json["status"]

    async def outcomes(self):
        return [event["outcome"] or "hit" for event in await self.events(limit=1000)]

    async def settled(self):
        """No call, queued write or socket is left."""
        await self.reaches("calls_under_way", 0)
        await self.reaches("queued_writes", 0)
        await until(lambda: self._sockets() <= self._idle_sockets, PATIENCE_S)


class Server(Rig):
    """In a process of its own."""

    def __init__(self, running, session):
        super().__init__(running.origin, session, running.process.pid)
        self.process = running.process
        self.log = []
        self._latest = running.log
        self._idle_peak = self._peak_bytes()

    def _peak_bytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024

    def growth_mib(self):
        """How far its resident memory has ever been above where it started."""
        growth = (self._peak_bytes() - self._idle_peak) // MIB
        print(f"peak memory: {growth} MiB above idle")
        return growth

    def keep_log(self):
        """`launched` holds only the latest lines."""
        self.log += [self._latest.popleft() for _ in range(len(self._latest))]

    def check_log(self):
        self.keep_log()
        text = "\n".join(self.log)
        assert "Traceback" not in text, text[text.index("Traceback") :][:4000]
        assert KEY not in text

    async def exit_status(self, timeout_s=PATIENCE_S):
        return await asyncio.wait_for(self.process.wait(), timeout_s)


@contextlib.asynccontextmanager
async def server_process(store, upstream_url, *, cap_bytes=MEMORY_CAP_BYTES, **limits):
    prefix = (sys.executable, "-P", limited.__file__, json.dumps([cap_bytes, limits]))
    async with (
        launched("--store", str(store), "--upstream", upstream_url, prefix=prefix) as running,
        session_for(running.origin) as session,
    ):
        server = Server(running, session)
        try:
            yield server
        finally:
            if server.process.returncode is None:
                server.process.kill()
    server.check_log()


def rows(store, sql):
    with contextlib.closing(sqlite3.connect(store)) as connection:
        return connection.execute(sql).fetchall()


def stored_outcomes(store):
    return [outcome or "hit" for (outcome,) in rows(store, "SELECT outcome FROM events ORDER BY seq")]


async def assert_sound(store):
    assert rows(store, "PRAGMA integrity_check") == [("ok",)]
    verified = await runic("verify", "--store", store)
    assert verified.status == 0, verified.out + verified.err


@contextlib.contextmanager
def locked(store):
    with contextlib.closing(sqlite3.connect(store, isolation_level=None, timeout=PATIENCE_S)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield
