"""Keeps a caller from timing out while it waits for an answer that cannot be passed on as it arrives."""

from time import perf_counter

from aiohttp import web

from proxy.errors import RefusalError
from proxy.http import headers
from proxy.http.replies import break_off, error_body

SILENCE_S = 3.0
"""OpenRouter's SDK gives up after 5 s without a byte."""
_WHITESPACE = b"\n         \n"
_COMMENT = b": OPENROUTER PROCESSING\n\n"


class EarlyReply:
    """A 200 that begins before its answer is known, if the wait is long, and is padded as OpenRouter does."""

    def __init__(self, http: web.BaseRequest, since: float, *, streamed: bool, comments: bool = True) -> None:
        self.response: web.StreamResponse | None = None
        """Set once it has begun. The answer must then go out through it."""
        self._http = http
        self._heard = since
        self._streamed = streamed
        self._filler = _WHITESPACE if not streamed else _COMMENT if comments else b"\n\n"
        self._padding = b""

    async def pad(self, marks: dict[str, str]) -> None:
        """Send a few bytes that mean nothing, if the caller has heard none for a while."""
        if perf_counter() - self._heard < SILENCE_S:
            return
        self._heard = perf_counter()
        if self.response is None:
            content_type = "text/event-stream" if self._streamed else "application/json"
            self.response = web.StreamResponse(headers=headers.CORS | marks | {"Content-Type": content_type})
            await self.response.prepare(self._http)
        self._padding += self._filler
        await self.response.write(self._filler)

    async def finish(self, body: bytes) -> web.StreamResponse:
        """Send the answer. Padding of its own that has gone out already is not sent again."""
        assert self.response is not None
        await self.response.write_eof(body.removeprefix(self._padding))
        return self.response

    async def fail(self, refusal: RefusalError, route: str) -> web.StreamResponse:
        """The status has gone out, so say what went wrong in the body, and break it off."""
        assert self.response is not None
        error = error_body(refusal, route)
        await self.response.write(b"event: error\ndata: %b\n\n" % error if self._streamed else error)
        break_off(self._http)
        return self.response
