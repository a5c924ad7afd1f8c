"""An upstream on loopback that tests can script."""

import asyncio
import contextlib
import json
from collections import deque
from dataclasses import dataclass, field

from aiohttp import web
from multidict import CIMultiDictProxy

from tests import answers

RESET = object()
STREAM = {"Content-Type": "text/event-stream"}


@dataclass
class Call:
    method: str
    target: str
    headers: CIMultiDictProxy
    body: bytes
    dropped: asyncio.Event = field(default_factory=asyncio.Event)
    """Set if the proxy hangs up before the reply's end."""


class FakeUpstream:
    """Unless scripted, call n on a cached route gets a good "Answer n", as a tool call if it offers tools."""

    def __init__(self):
        self.url = None
        self.calls = []
        self._scripts = deque()
        self._called = asyncio.Condition()

    def reply(self, *steps, status=200, headers=None, after=None):
        """Script the next call. A step is bytes to send, an event to wait for, or RESET.

        The headers wait for the event `after`.
        """
        self._scripts.append((steps, status, headers or {}, after))

    async def called(self, times=1):
        async with asyncio.timeout(20), self._called:
            await self._called.wait_for(lambda: len(self.calls) >= times)

    def _unscripted(self, request, call):
        route = request.path.removeprefix("/api/v1/")
        if request.method != "POST" or route not in answers.ROUTES:
            return [json.dumps({"data": [{"id": "acme/small"}]}).encode()], 200, {}, None
        asked = json.loads(call.body)
        text, stream, tool = f"Answer {len(self.calls)}", asked.get("stream"), bool(asked.get("tools"))
        answer = answers.good(route, text, stream=stream, tool=tool)
        return (answer, 200, STREAM, None) if isinstance(answer, list) else ([answer], 200, {}, None)

    async def _handle(self, request):
        call = Call(request.method, request.raw_path, request.headers, await request.content.read())
        self.calls.append(call)
        steps, status, headers, after = (
            self._scripts.popleft() if self._scripts else self._unscripted(request, call)
        )
        usual = {"Content-Type": "application/json", "X-Generation-Id": f"gen-{len(self.calls)}"}
        response = web.StreamResponse(status=status, headers=usual | headers)
        try:
            async with self._called:
                self._called.notify_all()
            if after:
                await after.wait()
            await response.prepare(request)
            for step in steps:
                if step is RESET:
                    request.transport.close()
                else:
                    await (step.wait() if isinstance(step, asyncio.Event) else response.write(step))
        except (asyncio.CancelledError, ConnectionError):
            call.dropped.set()
        return response

    @contextlib.asynccontextmanager
    async def serving(self):
        server = web.Server(self._handle, handler_cancellation=True, auto_decompress=False)
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
        self.url = f"http://127.0.0.1:{runner.addresses[0][1]}/api/v1"
        try:
            yield self
        finally:
            await runner.cleanup()
