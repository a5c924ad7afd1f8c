"""Ways for a test to call a proxy and the `runic` command."""

import asyncio
import contextlib
import json
import os
import sys
from dataclasses import dataclass

import aiohttp
from multidict import CIMultiDictProxy
from yarl import URL

CHAT = "/api/v1/chat/completions"
KEY = "sk-test-0123456789"


def question(text="Hi?", **fields):
    return {"model": "acme/small", "messages": [{"role": "user", "content": text}]} | fields


def runic_headers(**controls):
    """`max_age=5` is `X-Runic-Max-Age: 5`."""
    return {f"X-Runic-{name.replace('_', '-').title()}": str(value) for name, value in controls.items()}


async def until(condition, timeout_s=20):
    """For a state that no event announces. The condition may be async."""
    async with asyncio.timeout(timeout_s):
        while not (await result if asyncio.iscoroutine(result := condition()) else result):
            await asyncio.sleep(0.005)


@dataclass
class Reply:
    status: int
    headers: CIMultiDictProxy
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def cache(self):
        return self.headers.get("X-Runic-Cache")

    @property
    def reason(self):
        return self.headers.get("X-Runic-Reason")

    @property
    def signature(self):
        return self.headers["X-Runic-Signature"]

    @property
    def message(self):
        return self.json["error"]["message"]


class Client:
    def __init__(self, origin, session):
        self.origin = origin
        self.session = session
        self._prefix = URL(origin).path.rstrip("/")

    def open(self, method, path, body=None, *, key=KEY, headers=None, **options):
        """The live response, to await or to enter. `key=None` sends no credential."""
        headers = ({"Authorization": f"Bearer {key}"} if key else {}) | (headers or {})
        data = json.dumps(body).encode() if isinstance(body, dict | list) else body
        return self.session.request(
            method,
            self._prefix + path if self._prefix else path,
            data=data,
            headers=headers,
            allow_redirects=False,
            **options,
        )

    async def send(self, method, path, body=None, **options):
        async with self.open(method, path, body, **options) as response:
            return Reply(response.status, response.headers, await response.read())

    async def get(self, path, **options):
        return await self.send("GET", path, **options)

    async def ask(self, body=None, *, path=CHAT, key=KEY, headers=None, **controls):
        headers = runic_headers(**controls) | (headers or {})
        return await self.send("POST", path, question() if body is None else body, key=key, headers=headers)

    async def summary(self, key=KEY, **query):
        return (await self.get("/summary", key=key, params=query)).json

    async def events(self, key=KEY, **query):
        return (await self.get("/ledger", key=key, params=query)).json["events"]


@contextlib.asynccontextmanager
async def connected(origin):
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(
        URL(origin).origin(), connector=connector, cookie_jar=aiohttp.DummyCookieJar()
    ) as session:
        yield Client(origin, session)


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


async def start_runic(*arguments, env=None, **options):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("RUNIC_")}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    command = (sys.executable, "-P", "-m", "proxy", *map(str, arguments))
    return await asyncio.create_subprocess_exec(*command, env=inherited | (env or {}), **pipes | options)


async def runic(*arguments, stdin=b"", **options):
    """Run the command to its end. No run may end in a traceback."""
    process = await start_runic(*arguments, **options)
    out, err = await process.communicate(stdin)
    assert b"Traceback" not in err, err.decode()
    return Ran(process.returncode, out.decode(), err.decode())
