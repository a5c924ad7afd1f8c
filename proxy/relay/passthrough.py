"""Every route of the upstream that is not cached: relayed as it comes, and ledgered if it is billed."""

import asyncio
import hashlib
import re
from time import perf_counter
from urllib.parse import unquote

from aiohttp import web

from proxy.auth.auth import Auth, Member
from proxy.billing.bookkeeper import Bookkeeper
from proxy.billing.tabs import Exchange
from proxy.decision.policy import Ban, ban_on
from proxy.dialects import MEDIA_DIALECTS
from proxy.dialects.billable import route_of
from proxy.dialects.skimming import boundary_of
from proxy.errors import RefusalError
from proxy.http import headers
from proxy.http.admission import Admission
from proxy.http.bodies import read_body
from proxy.http.upstream import Upstream
from proxy.relay.hooks import OtherRequest, RelayHooks
from proxy.relay.memo import ParsedHeaders, RequestMemo
from proxy.relay.relayed import RelayedCall
from proxy.relay.sending import play
from proxy.settings import Settings


def _climbs(path: str) -> bool:
    """Whether any server on the way, however it decodes, could read a `..` step in the path."""
    for _ in range(3):
        path = unquote(path)
    return any(step.partition(";")[0].strip() == ".." for step in re.split(r"[/\\]", path))


def fingerprint(body: bytes, content_type: str) -> str:
    """A hash of the body less a form's boundary, which is random on every run."""
    if boundary := boundary_of(content_type):
        body = body.replace(boundary, b"")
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
        bookkeeper: Bookkeeper,
        hooks: RelayHooks,
    ) -> None:
        self._settings = settings
        self._memo = memo
        self._auth = auth
        self._admission = admission
        self._upstream = upstream
        self._bookkeeper = bookkeeper
        self._hooks = hooks
        self._calls: dict[asyncio.Task[web.StreamResponse], RelayedCall] = {}

    async def handle(self, request: web.BaseRequest, path: str, query: str) -> web.StreamResponse:
        parsed = self._memo.headers(request)
        if _climbs(path):
            raise RefusalError(400, "The path has a `..` step, which would leave the upstream's base path.")
        token = parsed.credential.token_digest
        member = None if token is None else await self._auth.member(token)
        call = RelayedCall(request, self._upstream, self._hooks)
        task = call.task = asyncio.create_task(self._answer(call, request, parsed, member, path, query))
        self._calls[task] = call
        task.add_done_callback(self._forget)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            call.desert()
            raise

    def _forget(self, task: asyncio.Task[web.StreamResponse]) -> None:
        del self._calls[task]
        if not task.cancelled():
            task.exception()  # A refusal whose caller has left is no fault for asyncio to log.

    async def stop(self) -> None:
        """Cut every call short. Each still records what it knows."""
        for call in self._calls.values():
            call.cut_short()
        await asyncio.gather(*self._calls, return_exceptions=True)

    async def _answer(
        self,
        call: RelayedCall,
        request: web.BaseRequest,
        parsed: ParsedHeaders,
        member: Member | None,
        path: str,
        query: str,
    ) -> web.StreamResponse:
        hooks, received = self._hooks, perf_counter()
        async with self._auth.permit_other(member, request.method, path) as team_key:
            sent = headers.to_upstream(request.headers, team_key)
            asked, body = OtherRequest(request.method, path, query, ""), None
            if hooks.sees_relayed:
                body = await read_body(request, self._admission)
                asked = asked._replace(body_sha256=fingerprint(body, sent.get("Content-Type", "")))
                sent.popall("Content-Length", None)
                sent.popall("Content-Encoding", None)
            if recorded := hooks.answer_first(asked):
                return await play(request, recorded, {})
            if ban := ban_on(parsed.controls, self._settings):
                return await self._refuse(request, asked, ban)

            route, caller = route_of(request.method, path), (member or parsed.credential).caller
            tab = self._bookkeeper.open(Exchange(route, query, caller, parsed.controls, sent, received))
            self._admission.check_room_for_call()
            self._admission.calls += 1
            try:
                return await call.run(asked, sent, body, tab)
            finally:
                self._admission.calls -= 1

    async def _refuse(self, request: web.BaseRequest, asked: OtherRequest, ban: Ban) -> web.StreamResponse:
        if recorded := self._hooks.answer_last(asked):
            return await play(request, recorded, {})
        message = f"No stored answer for {asked.method} /{asked.path}, and {ban}."
        if asked.method == "POST" and asked.path in MEDIA_DIALECTS:
            message += " Stored media is served only with --media or X-Runic-Cache: on."
        refusal = RefusalError(412, message)
        self._hooks.refused(asked, refusal, None)
        raise refusal
