"""Every other route of the upstream: relayed as it comes, not cached and not ledgered."""

import hashlib
import re
from collections.abc import AsyncIterable
from urllib.parse import unquote

import aiohttp
from aiohttp import web

from proxy import limits
from proxy.bodies import Upload, invite_body, read_body
from proxy.decision.controls import Mode
from proxy.errors import RefusalError
from proxy.relay import headers, offline, sending
from proxy.relay.connections import ReplyBody
from proxy.relay.recall import Recall
from proxy.relay.tape import OtherRequest, Take
from proxy.relay.upstream import BREAKS
from proxy.service import Service

_BOUNDARY = re.compile(r'boundary="?([^";]+)', re.IGNORECASE)


def _climbs(path: str) -> bool:
    """Whether any server on the way, however it decodes, could read a `..` step in the path."""
    for _ in range(3):
        path = unquote(path)
    return any(step.partition(";")[0].strip() == ".." for step in re.split(r"[/\\]", path))


def _fingerprint(body: bytes, content_type: str) -> str:
    """A form's boundary is random on every run."""
    if boundary := _BOUNDARY.search(content_type):
        body = body.replace(boundary[1].encode(errors="surrogateescape"), b"")
    return hashlib.sha256(body).hexdigest() if body else ""


class Passthrough:
    def __init__(self, service: Service, recall: Recall) -> None:
        self._service = service
        self._recall = recall

    async def handle(self, request: web.BaseRequest, path: str, query: str) -> web.StreamResponse:
        service, ask = self._service, self._recall.ask(request)
        if _climbs(path):
            raise RefusalError(400, "The path has a `..` step, which would leave the upstream's base path.")
        team_key = None
        if ask.credential.token_digest is not None:
            await service.gate.member(ask.credential.token_digest)
            if (request.method, path) != ("GET", "models"):
                raise RefusalError(403, "An access token works on the cached routes and GET models alone.")
            team_key = service.gate.upstream_key()

        passed = headers.to_upstream(request.headers, team_key)
        upload = Upload(request)
        body: bytes | AsyncIterable[bytes] | None = upload if request.body_exists else None
        taped = None
        if service.tape and service.tape.portable:
            whole = await read_body(request, service.load)
            taped = OtherRequest(
                request.method, path, query, _fingerprint(whole, passed.get("Content-Type", ""))
            )
            body = whole or None
            passed.popall("Content-Length", None)
            passed.popall("Content-Encoding", None)
        if service.settings.offline or ask.controls.mode is Mode.ONLY:
            return await self._offline(request, path, taped)

        service.load.check_room_for_call()
        service.load.calls += 1
        try:
            if taped is None:
                invite_body(request)
            try:
                async with upload.watched():
                    reply = await service.upstream.send(request.method, path, query, passed, body)
            except (TimeoutError, RefusalError) as error:
                if taped and service.tape:
                    service.tape.served(taped, None, None)
                refusal = error if isinstance(error, RefusalError) else service.upstream.silence()
                raise upload.refusal or refusal from None
            async with reply:
                return await self._relay(request, reply, taped)
        finally:
            service.load.calls -= 1

    async def _offline(
        self, request: web.BaseRequest, path: str, taped: OtherRequest | None
    ) -> web.StreamResponse:
        tape = self._service.tape
        if (
            tape
            and taped
            and self._service.settings.offline
            and (take := tape.due(taped) or tape.last(taped))
        ):
            return await sending.play(request, take, {})
        refusal = RefusalError(
            412, f"No stored answer for {request.method} /{path}, and {offline.rule(self._service)}."
        )
        if tape:
            tape.refused(taped or OtherRequest(request.method, path, "", ""), refusal, None)
        raise refusal

    async def _relay(
        self, request: web.BaseRequest, reply: aiohttp.ClientResponse, taped: OtherRequest | None
    ) -> web.StreamResponse:
        response = web.StreamResponse(status=reply.status, headers=headers.to_caller(reply.headers))
        if "Content-Encoding" not in reply.headers:
            response.content_length = reply.content_length
        content, kept, broken = ReplyBody(reply), bytearray(), True
        try:
            await response.prepare(request)
            while chunk := await content.read():
                if taped and len(kept) <= limits.MAX_ENTRY_BYTES:
                    kept += chunk
                await response.write(chunk)
            broken = False
        except BREAKS:
            sending.break_off(request)
        finally:
            if taped and self._service.tape:
                take = Take(reply.status, response.headers.get("Content-Type", ""), bytes(kept), broken)
                self._service.tape.served(taped, take if len(kept) <= limits.MAX_ENTRY_BYTES else None, None)
        return response
