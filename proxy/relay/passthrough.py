"""Every other route of the upstream: relayed as it comes, not cached and not ledgered."""

import hashlib
import re
from collections.abc import AsyncIterable
from urllib.parse import unquote

import aiohttp
from aiohttp import web

from proxy import limits
from proxy.auth.auth import Auth
from proxy.decision.policy import Ban, ban_on
from proxy.errors import RefusalError
from proxy.http import headers
from proxy.http.admission import Admission
from proxy.http.bodies import Upload, invite_body, read_body
from proxy.http.replies import break_off
from proxy.http.reply_body import ReplyBody
from proxy.http.upstream import BREAKS, Upstream
from proxy.relay.hooks import OtherRequest, RecordedResponse, RelayHooks
from proxy.relay.memo import ParsedHeaders, RequestMemo
from proxy.relay.sending import play
from proxy.settings import Settings

_BOUNDARY = re.compile(r'boundary="?([^";]+)', re.IGNORECASE)


def _climbs(path: str) -> bool:
    """Whether any server on the way, however it decodes, could read a `..` step in the path."""
    for _ in range(3):
        path = unquote(path)
    return any(step.partition(";")[0].strip() == ".." for step in re.split(r"[/\\]", path))


def _fingerprint(body: bytes, content_type: str) -> str:
    """A hash of the body less a form's boundary, which is random on every run."""
    if boundary := _BOUNDARY.search(content_type):
        body = body.replace(boundary[1].encode(errors="surrogateescape"), b"")
    return hashlib.sha256(body).hexdigest() if body else ""


class Passthrough:
    """Relays a request and its reply as they arrive, without keeping either."""

    def __init__(
        self,
        settings: Settings,
        memo: RequestMemo,
        auth: Auth,
        admission: Admission,
        upstream: Upstream,
        hooks: RelayHooks,
    ) -> None:
        self._settings = settings
        self._memo = memo
        self._auth = auth
        self._admission = admission
        self._upstream = upstream
        self._hooks = hooks

    async def handle(self, request: web.BaseRequest, path: str, query: str) -> web.StreamResponse:
        parsed = self._memo.headers(request)
        if _climbs(path):
            raise RefusalError(400, "The path has a `..` step, which would leave the upstream's base path.")
        token = parsed.credential.token_digest
        member = None if token is None else await self._auth.member(token)
        async with self._auth.permit_other(member, request.method, path) as team_key:
            return await self._call(request, parsed, path, query, team_key)

    async def _call(
        self, request: web.BaseRequest, parsed: ParsedHeaders, path: str, query: str, team_key: str | None
    ) -> web.StreamResponse:
        hooks = self._hooks
        passed = headers.to_upstream(request.headers, team_key)
        upload = Upload(request)
        body: bytes | AsyncIterable[bytes] | None = upload if request.body_exists else None
        asked = OtherRequest(request.method, path, query, "")
        if hooks.sees_relayed:
            whole = await read_body(request, self._admission)
            asked = asked._replace(body_sha256=_fingerprint(whole, passed.get("Content-Type", "")))
            body = whole or None
            passed.popall("Content-Length", None)
            passed.popall("Content-Encoding", None)
        if recorded := hooks.answer_first(asked):
            return await play(request, recorded, {})
        if ban := ban_on(parsed.controls, self._settings):
            return await self._refuse(request, asked, ban)

        self._admission.check_room_for_call()
        self._admission.calls += 1
        try:
            if body is upload:
                invite_body(request)
            try:
                async with upload.watched():
                    reply = await self._upstream.send(request.method, path, query, passed, body)
            except (TimeoutError, RefusalError) as error:
                if hooks.sees_relayed:
                    hooks.served(asked, None, None)
                refusal = error if isinstance(error, RefusalError) else self._upstream.silence()
                raise upload.refusal or refusal from None
            async with reply:
                return await self._relay(request, reply, asked)
        finally:
            self._admission.calls -= 1

    async def _refuse(self, request: web.BaseRequest, asked: OtherRequest, ban: Ban) -> web.StreamResponse:
        if recorded := self._hooks.answer_last(asked):
            return await play(request, recorded, {})
        refusal = RefusalError(412, f"No stored answer for {asked.method} /{asked.path}, and {ban}.")
        self._hooks.refused(asked, refusal, None)
        raise refusal

    async def _relay(
        self, request: web.BaseRequest, reply: aiohttp.ClientResponse, asked: OtherRequest
    ) -> web.StreamResponse:
        response = web.StreamResponse(status=reply.status, headers=headers.to_caller(reply.headers))
        if "Content-Encoding" not in reply.headers:
            response.content_length = reply.content_length
        content, kept, broken, listening = ReplyBody(reply), bytearray(), True, self._hooks.sees_relayed
        try:
            await response.prepare(request)
            while chunk := await content.read():
                if listening and len(kept) <= limits.MAX_ENTRY_BYTES:
                    kept += chunk
                await response.write(chunk)
            broken = False
        except BREAKS:
            break_off(request)
        finally:
            if listening:
                content_type = response.headers.get("Content-Type", "")
                recorded = RecordedResponse(reply.status, content_type, bytes(kept), broken)
                self._hooks.served(asked, recorded if len(kept) <= limits.MAX_ENTRY_BYTES else None, None)
        return response
