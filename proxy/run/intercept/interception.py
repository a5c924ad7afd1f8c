"""Serves the HTTPS requests that a command sends to an upstream's own host."""

import contextlib
from collections.abc import AsyncIterator, Iterator, Mapping
from pathlib import Path

from aiohttp import web
from yarl import URL

from proxy import presets
from proxy.decision.controls import read_controls
from proxy.decision.policy import find_ban
from proxy.decision.scope import ACCESS_TOKEN_PREFIX
from proxy.errors import RefusalError
from proxy.http import headers
from proxy.http.bodies import body_pieces
from proxy.http.replies import break_off
from proxy.http.upstream import BESIDE, BREAKS, USUAL_BASE, UpstreamClient
from proxy.run.intercept.authority import issue_certificates
from proxy.run.intercept.tunnels import Tunnels
from proxy.run.intercept.variables import (
    find_users_proxy,
    preload_variables,
    proxy_variables,
    trust_variables,
)
from proxy.server.serving import Handler
from proxy.settings import Settings
from proxy.upstreams import VIA, Upstream


def _route_of(name: str, url: URL, target: str) -> str | None:
    """Find where the proxy serves what an upstream has at this target."""
    base = url.raw_path.rstrip("/")
    if target.startswith(f"{base}/"):
        return VIA + name + target.removeprefix(base)
    root = base.removesuffix(USUAL_BASE)
    if root != base and target.startswith(tuple(f"{root}/{path}" for path in BESIDE)):
        return VIA + name + target.removeprefix(root)
    return None


class Interception:
    """Answers as the upstreams' hosts: their APIs go to `handler`, and their other pages are relayed."""

    def __init__(self, settings: Settings, handler: Handler, run_port: int, secret: str) -> None:
        self._settings = settings
        self._handler = handler
        every = {name: URL(upstream.url) for name, upstream in settings.upstreams.items()}
        self._urls = {name: url for name, url in every.items() if url.scheme == "https"}
        urls = list(self._urls.values())
        self._authority, tls = issue_certificates(list(dict.fromkeys(url.raw_host or "" for url in urls)))
        self._tunnels = Tunnels(urls, tls, run_port, secret, find_users_proxy())
        self._client = UpstreamClient()
        self._hosts_with_requests: set[str | None] = set()

    @contextlib.asynccontextmanager
    async def open(self, environment: Mapping[str, str], folder: Path) -> AsyncIterator[dict[str, str]]:
        """Give the environment for a command whose calls are caught. Certificates go in the folder."""
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self._client.aclose)
            await stack.enter_async_context(self._tunnels.open())
            yield (
                proxy_variables(environment, list(self._urls.values()), self._tunnels.url)
                | preload_variables(environment, self._tunnels, self._authority)
                | trust_variables(self._authority, environment, folder)
            )

    def notes(self) -> Iterator[str]:
        """Tell the user of the connections whose calls, if any, are not in the bill."""
        for host in sorted(self._tunnels.offered - self._hosts_with_requests):
            yield (
                f"the command connected to {host} and sent nothing. If it refused the certificate, "
                "have it trust the file that SSL_CERT_FILE names."
            )
        if hosts := self._tunnels.passed_on:
            yield f"tunnelled unread, and so not in the bill: {', '.join(sorted(hosts))}."

    def is_caught(self, request: web.BaseRequest) -> bool:
        return self._tunnels.opened_connection(request.get_extra_info("peername"))

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        host = request.host.lower().removesuffix(":443").removesuffix(".")
        on_host = [(name, url) for name, url in self._urls.items() if url.host_port_subcomponent == host]
        if not on_host:
            raise RefusalError(421, f"The Host header, {host!r}, is not the host that was connected to.")
        on_host.sort(key=lambda each: -len(each[1].raw_path))  # One base URL may lie below another.
        self._hosts_with_requests.add(on_host[0][1].host)
        for name, url in on_host:
            if route := _route_of(name, url, request.raw_path):
                return await self._handler(request.clone(rel_url=URL(route, encoded=True)))
        return await self._relay_page(request, Upstream(name, str(url.origin())))

    def _check_page(self, request: web.BaseRequest, site: Upstream, path: str) -> None:
        """Keep from the rest of the host what must not reach the upstream's API."""
        controls = read_controls(request.raw_headers, presets=presets.load)
        if ban := find_ban(controls, offline=self._settings.offline):
            raise RefusalError(412, f"/{path} is no part of the upstream's API, and {ban}.")
        if any(secret.startswith(ACCESS_TOKEN_PREFIX) for secret in controls.credentials):
            raise RefusalError(
                403, f"/{path} is no part of the upstream's API, so an access token is of no use."
            )
        site.refuse_foreign_keys(controls.credentials)

    async def _relay_page(self, request: web.BaseRequest, site: Upstream) -> web.StreamResponse:
        path, _, query = request.raw_path.removeprefix("/").partition("?")
        self._check_page(request, site, path)
        passed = headers.upstream_headers(request.headers)
        body = body_pieces(request) if request.body_exists else None
        with await self._client.send(site, request.method, path, query, passed, body) as reply:
            response = web.StreamResponse(status=reply.status, headers=headers.caller_headers(reply.headers))
            try:
                await response.prepare(request)
                while piece := await reply.read():
                    await response.write(piece)
            except BREAKS:
                break_off(request)
            return response
