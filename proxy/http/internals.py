"""Mends aiohttp through names that it keeps private. `tests/http/test_internals.py` fails if one is gone."""

import asyncio
import functools
from typing import Any

import aiohttp
from aiohttp import web
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.helpers import rfc822_formatted_time as http_date
from aiohttp.http import RawRequestMessage
from aiohttp.http_exceptions import BadHttpMessage
from aiohttp.web_protocol import _ErrInfo

__all__ = ["Connector", "SentReply", "Server", "http_date"]


class _ServerProtocol(web.RequestHandler):
    __slots__ = ()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        # aiohttp queues the error as the next request, behind the one whose body it ended.
        if self._messages and type(self._messages[-1][0]) is _ErrInfo:
            bodies = [body for _, body in self._messages]
            if self._current_request is not None:
                bodies.append(self._current_request.content)
            for body in bodies:
                if not body.is_eof():
                    body.set_exception(BadHttpMessage("malformed chunk"))


class Server(web.Server):
    """aiohttp's server, mended where a malformed chunk or HTTP/1.0 would leave a caller waiting."""

    def _make_request(
        self, message: RawRequestMessage, payload: Any, protocol: Any, writer: Any, task: Any
    ) -> web.BaseRequest:
        if message.version < aiohttp.HttpVersion11:  # Only a close can end its reply of unknown length.
            message = message._replace(should_close=True)
        return web.BaseRequest(message, payload, protocol, writer, task, self._loop)

    def __call__(self) -> web.RequestHandler:
        return _ServerProtocol(self, loop=self._loop, **self._kwargs)


class SentReply(web.StreamResponse):
    """A reply that was written by hand. It tells aiohttp that nothing is left to send."""

    def __init__(self, *, keep_alive: bool) -> None:
        super().__init__()
        self._keep_alive = keep_alive
        self._eof_sent = True


class _ClientProtocol(ResponseHandler):
    def set_exception(self, exc: BaseException, *cause: Any) -> None:
        """Fail the body's reader too. aiohttp does not tell it of a malformed chunk, and stops its timer."""
        body = self._payload
        if body is not None and not body.is_eof() and body.exception() is None:
            body.set_exception(aiohttp.ClientPayloadError("the reply broke off"))
        super().set_exception(exc, *cause)


class Connector(aiohttp.TCPConnector):
    """Upstream connections that hold up when the upstream breaks HTTP."""

    def __init__(self) -> None:
        super().__init__(limit=0)
        protocol: type[ResponseHandler] = _ClientProtocol
        self._factory = functools.partial(protocol, loop=asyncio.get_running_loop())

    async def _get(self, *args: Any) -> Connection | None:
        """Take an idle connection with no bytes left over, which would become the next caller's reply."""
        while (idle := await super()._get(*args)) and idle.protocol and idle.protocol.should_close:
            idle.close()
        return idle
