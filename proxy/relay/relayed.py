"""One call that is only relayed: its bytes go on as they come, and its tab hears of them."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator

import aiohttp
from aiohttp import web
from multidict import CIMultiDict

from proxy import limits
from proxy.billing.tabs import Tab
from proxy.errors import RefusalError
from proxy.http import headers
from proxy.http.bodies import Upload, invite_body
from proxy.http.replies import break_off
from proxy.http.reply_body import ReplyBody
from proxy.http.upstream import BREAKS, Upstream
from proxy.relay.hooks import OtherRequest, RecordedResponse, RelayHooks
from proxy.util.offload import offload_if_large
from storage.records import Outcome


class RelayedCall:
    """It runs in a task of its own, since a call that is billed anyway outlives its caller."""

    def __init__(self, request: web.BaseRequest, upstream: Upstream, hooks: RelayHooks) -> None:
        self.task: asyncio.Task[web.StreamResponse] | None = None
        self._request = request
        self._upstream = upstream
        self._hooks = hooks
        self._tab = Tab()
        self._sent = False
        self._deserted = False
        self._closed = False
        self._committing = False
        self._cutoff: asyncio.TimerHandle | None = None
        self._kept = bytearray()

    def desert(self) -> None:
        """The caller has left. The call goes on only for as long as its tab has something to learn."""
        self._deserted = True
        asyncio.get_running_loop().call_soon(self._reconsider)

    def _reconsider(self) -> None:
        patience_s = self._tab.patience_s() if self._sent and not self._closed else 0
        if patience_s == 0:
            self.cut_short()
        elif patience_s is not None and self._cutoff is None:
            self._cutoff = asyncio.get_running_loop().call_later(patience_s, self.cut_short)

    def cut_short(self) -> None:
        """It still records what it knows, and a commit under way is let finish."""
        if self.task and not self._committing:
            self.task.cancel()

    async def run(
        self, asked: OtherRequest, sent: CIMultiDict[str], whole_body: bytes | None, tab: Tab
    ) -> web.StreamResponse:
        """`whole_body` is given if the request has already been read."""
        self._tab = tab
        try:
            reply = await self._send(asked, sent, whole_body)
        except RefusalError as refusal:
            if self._hooks.sees_relayed:
                self._hooks.served(asked, None, None)
            if refusal.status < 500:  # The caller's upload failed, and not the call.
                raise
            marks = tab.begin(refusal.status, CIMultiDict())
            await self._close(None)
            raise refusal.with_headers(marks) from None
        async with reply:
            return await self._relay(asked, reply)

    async def _send(
        self, asked: OtherRequest, sent: CIMultiDict[str], whole_body: bytes | None
    ) -> aiohttp.ClientResponse:
        upload = Upload(self._request)
        body: bytes | AsyncIterable[bytes] | None = whole_body or None
        if whole_body:
            await offload_if_large(len(whole_body), self._tab.sending, whole_body)
        if whole_body is None and self._request.body_exists:
            body = self._overheard(upload)
            invite_body(self._request)
        else:
            self._sent = True
        try:
            async with upload.watched():
                return await self._upstream.send(self._request.method, asked.path, asked.query, sent, body)
        except (TimeoutError, RefusalError) as error:
            refusal = error if isinstance(error, RefusalError) else self._upstream.silence()
            raise upload.refusal or refusal from None

    async def _overheard(self, upload: Upload) -> AsyncIterator[bytes]:
        async for chunk in upload:
            self._tab.sending(chunk)
            self._sent = self._request.content.at_eof()
            yield chunk
            if self._sent:  # Another read would fail if the caller has left since, and break off the call.
                return
        self._sent = True

    async def _relay(self, asked: OtherRequest, reply: aiohttp.ClientResponse) -> web.StreamResponse:
        self._sent = True
        response = web.StreamResponse(status=reply.status, headers=headers.to_caller(reply.headers))
        response.headers.update(self._tab.begin(reply.status, response.headers))
        if "Content-Encoding" not in reply.headers:
            response.content_length = reply.content_length
        held, whole = bytearray(), False
        try:
            await self._pump(reply, response, held)
            whole = True
        except BREAKS:
            pass
        finally:
            await self._close(None if whole else Outcome.ABANDONED if self._deserted else Outcome.INCOMPLETE)
            if self._hooks.sees_relayed:
                content_type, fits = response.headers.get("Content-Type", ""), self._kept_fits
                recorded = RecordedResponse(reply.status, content_type, bytes(self._kept), not whole)
                self._hooks.served(asked, recorded if fits else None, None)
        await self._write(response, held)
        if not whole:
            break_off(self._request)
        return response

    @property
    def _kept_fits(self) -> bool:
        return len(self._kept) <= limits.MAX_ENTRY_BYTES

    async def _pump(
        self, reply: aiohttp.ClientResponse, response: web.StreamResponse, held: bytearray
    ) -> None:
        """Pass on all but the reply's end, and that as soon as the tab is closed."""
        content, size = ReplyBody(reply), 0
        if response.content_length == 0 or reply.status == 204:
            await self._close(None)  # Its head is its end.
        await self._write(response, b"")
        while chunk := await content.read():
            size += len(chunk)
            held += chunk
            if self._hooks.sees_relayed and self._kept_fits:
                self._kept += chunk
            waiting = 0 if self._closed else self._tab.feed(chunk)
            if self._tab.ended or size == response.content_length:
                await self._close(None)
            ready = held[: len(held) - (0 if self._closed else waiting)]
            del held[: len(ready)]
            await self._write(response, ready)

    async def _write(self, response: web.StreamResponse, data: bytes | bytearray) -> None:
        try:
            if not self._deserted:
                await response.prepare(self._request)
                if data:
                    await response.write(data)
        except ConnectionError:
            self._deserted = True
        if self._deserted:
            self.desert()

    async def _close(self, cut: Outcome | None) -> None:
        if not self._closed:
            self._closed = self._committing = True
            try:
                await self._tab.close(cut)
            finally:
                self._committing = False
