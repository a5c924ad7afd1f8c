"""The upstream: it follows a script, and words each answer anew, as a model would."""

import contextlib
import secrets
from collections.abc import AsyncIterator, Callable

from aiohttp import web

from benchmarks.agents.streams import Json, Turn, plain, stream

Script = Callable[[Json], Turn]
"""The model's next turn, given the request."""


class Model:
    """It answers by `script`, and counts its calls."""

    def __init__(self) -> None:
        self.origin = ""
        self.script: Script = lambda request: Turn("")
        self.calls = 0

    async def _answer(self, http: web.Request) -> web.Response:
        self.calls += 1
        request = await http.json()
        turn = self.script(request)
        turn = turn._replace(text=f"Take {secrets.token_hex(3)}. {turn.text}")
        if not request.get("stream"):
            return web.json_response(plain(http.match_info["route"], turn))
        return web.Response(text=stream(http.match_info["route"], turn), content_type="text/event-stream")

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator["Model"]:
        app = web.Application()
        app.router.add_post("/api/v1/{route:chat/completions|messages|responses}", self._answer)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            self.origin = f"http://127.0.0.1:{runner.addresses[0][1]}"
            yield self
        finally:
            await runner.cleanup()
