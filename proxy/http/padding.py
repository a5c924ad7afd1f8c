"""Keeps a caller from timing out while it waits for an answer that cannot be passed on as it arrives."""

from time import perf_counter

from aiohttp import web

from proxy.errors import RefusalError
from proxy.http import headers
from proxy.http.replies import break_off, error_body

_WHITESPACE = b"\n         \n"
_COMMENT = b": OPENROUTER PROCESSING\n\n"


class EarlyReply:
    """A 200 that begins before its answer is known, and is padded as OpenRouter does."""

    def __init__(
        self, http: web.BaseRequest, added: dict[str, str], *, streamed: bool, comments: bool
    ) -> None:
        content_type = "text/event-stream" if streamed else "application/json"
        self.response = web.StreamResponse(headers=headers.CORS | added | {"Content-Type": content_type})
        self.padded_at = 0.0
        self._http = http
        self._streamed = streamed
        self._filler = _WHITESPACE if not streamed else _COMMENT if comments else b"\n\n"
        self._padding = b""

    async def pad(self) -> None:
        """Send a few bytes that mean nothing."""
        self.padded_at = perf_counter()
        self._padding += self._filler
        await self.response.prepare(self._http)
        await self.response.write(self._filler)

    async def finish(self, body: bytes) -> web.StreamResponse:
        """Send the answer. Padding of its own that has gone out already is not sent again."""
        await self.response.write_eof(body.removeprefix(self._padding))
        return self.response

    async def fail(self, refusal: RefusalError, route: str) -> web.StreamResponse:
        """Say what went wrong in the body, since the status has gone out, and break the reply off."""
        error = error_body(refusal, route)
        await self.response.write(b"event: error\ndata: %b\n\n" % error if self._streamed else error)
        break_off(self._http)
        return self.response
