"""Starts a command behind a proxy: the private port, the variables that lead there, and `--intercept`."""

import contextlib
import hmac
import secrets
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from aiohttp import web
from yarl import URL

from proxy.errors import RefusalError
from proxy.http.headers import PATH_AS_SENT
from proxy.http.replies import error_reply
from proxy.run.agents import Program
from proxy.run.command import run_child
from proxy.run.environment import SECRET_HEADER, SECRET_VARIABLE
from proxy.run.routing import Router
from proxy.server.serving import Handler, serving
from proxy.server.sockets import allow_many_connections, listen, origin_of
from proxy.server.wiring import Service


class CommandResult(NamedTuple):
    """The command's exit status, and how many requests it made."""

    status: int
    requests: int
    notes: Iterable[str]
    """Lines for the user about the hosts that `--intercept` did not catch."""


def _strip_secret(request: web.BaseRequest, secret: str) -> web.BaseRequest:
    """Return the request without its secret, which is the path's first step or else a header."""

    def is_secret(text: str) -> bool:
        return text.isascii() and hmac.compare_digest(text, secret)

    first, _, rest = request.raw_path.removeprefix("/").partition("/")
    if is_secret(first):
        return request.clone(rel_url=URL(f"/{rest}", encoded=True))
    headers = request.headers.copy()
    if is_secret(headers.pop(SECRET_HEADER, "")):
        return request.clone(headers=headers)
    raise RefusalError(
        401, "This port serves only the command of a `runic run`. Use the whole URL in RUNIC_BASE_URL."
    )


async def launch(
    program: Program, router: Router, service: Service, handler: Handler, *, intercept: bool
) -> CommandResult:
    """Serve the program until it ends."""
    allow_many_connections()
    (listener,) = listen("127.0.0.1", 0)
    secret, requests, interception = secrets.token_hex(16), 0, None
    environment = router.redirect(f"{origin_of(listener)}/{secret}") | {SECRET_VARIABLE: secret}

    async def serve(request: web.BaseRequest) -> web.StreamResponse:
        nonlocal requests
        requests += 1
        return await handler(router.route(request))

    async def guard(request: web.BaseRequest) -> web.StreamResponse:
        request[PATH_AS_SENT] = request.raw_path
        try:
            if interception and interception.is_caught(request):
                return await interception.handle(request)
            return await serve(_strip_secret(request, secret))
        except RefusalError as refusal:
            return error_reply(refusal)

    async with contextlib.AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="runic-")))
        hurry = await stack.enter_async_context(serving(service, listener, guard))
        if intercept:
            from proxy.run.intercept.interception import Interception  # Its libraries are slow to load.

            interception = Interception(router.settings, serve, listener.getsockname()[1], secret)
            environment = await stack.enter_async_context(interception.open(environment, folder))
        status = await run_child(program.command_line(environment, folder), environment, hurry.set)
    return CommandResult(status, requests, interception.notes() if interception else ())
