"""One run's interception, from its certificate to the requests that it catches."""

import contextlib
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping
from pathlib import Path

from aiohttp import web
from yarl import URL

from proxy import presets
from proxy.auth.vendors import refuse_foreign_keys
from proxy.decision.controls import read_controls
from proxy.decision.policy import ban_on
from proxy.decision.scope import ACCESS_TOKEN_PREFIX, credentials_of
from proxy.errors import RefusalError
from proxy.http import headers
from proxy.http.replies import break_off, error_reply
from proxy.http.reply_body import ReplyBody
from proxy.http.upstream import BESIDE, BREAKS, USUAL_BASE, UpstreamClient
from proxy.run.intercept.authority import issue
from proxy.run.intercept.trust import trusting
from proxy.run.intercept.tunnels import Tunnels
from proxy.run.intercept.variables import for_node, proxied, users_proxy
from proxy.server.serving import Handler
from proxy.settings import Settings
from proxy.upstreams import Upstream


class Interception:
    """Stands in for the upstream's host: its API goes to `handler`, and its other pages are relayed."""

    def __init__(self, settings: Settings, handler: Handler, run_port: int) -> None:
        self._settings = settings
        self._handler = handler
        self._url = url = URL(settings.upstream)
        self._outer = users_proxy()
        self._authority, tls = issue(url.raw_host or "")
        self._tunnels = Tunnels(url, tls, run_port, self._outer)
        self._site = Upstream("site", str(url.origin()))
        self._client = UpstreamClient()
        self._trusted = False

    @contextlib.asynccontextmanager
    async def applied_to(self, environment: Mapping[str, str]) -> AsyncIterator[dict[str, str]]:
        """The environment for a command whose calls are caught."""
        tunnels = self._tunnels
        with tempfile.TemporaryDirectory(prefix="runic-") as folder:
            try:
                async with tunnels.open():
                    yield (
                        proxied(environment, self._url, tunnels.proxy_port, self._outer)
                        | for_node(environment, self._url, tunnels.tls_port)
                        | trusting(self._authority, environment, Path(folder))
                    )
            finally:
                await self._client.close()

    def troubles(self) -> Iterator[str]:
        if self._tunnels.offered and not self._trusted:
            yield (
                f"the command connected to {self._url.host} and sent nothing. If it refused the certificate, "
                "have it trust the file that SSL_CERT_FILE names."
            )

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.host.lower().removesuffix(":443").removesuffix(".") != self._url.host_port_subcomponent:
            return await self._handler(request)
        self._trusted = True
        if route := self._route_of(request.raw_path):
            return await self._handler(request.clone(rel_url=URL(route, encoded=True)))
        try:
            return await self._relay_page(request)
        except RefusalError as refusal:
            return error_reply(refusal)

    def _route_of(self, target: str) -> str | None:
        """Where the proxy serves what the upstream has at this target."""
        base = self._url.raw_path.rstrip("/")
        if target.startswith(f"{base}/"):
            return USUAL_BASE + target.removeprefix(base)
        root = base.removesuffix(USUAL_BASE)
        if root != base and target.startswith(tuple(f"{root}/{path}" for path in BESIDE)):
            return target.removeprefix(root)
        return None

    def _check_page(self, request: web.BaseRequest, path: str) -> None:
        """What must not reach the upstream's API must not reach the rest of its host either."""
        if ban := ban_on(read_controls(request.raw_headers, presets=presets.load), self._settings):
            raise RefusalError(412, f"/{path} is no part of the upstream's API, and {ban}.")
        secrets = credentials_of(request.raw_headers)
        if any(secret.startswith(ACCESS_TOKEN_PREFIX) for secret in secrets):
            raise RefusalError(
                403, f"/{path} is no part of the upstream's API, so an access token is of no use."
            )
        if self._settings.is_openrouter:
            refuse_foreign_keys(secrets)

    async def _relay_page(self, request: web.BaseRequest) -> web.StreamResponse:
        path, _, query = request.raw_path.removeprefix("/").partition("?")
        self._check_page(request, path)
        passed, body = (
            headers.to_upstream(request.headers, None),
            request.content if request.body_exists else None,
        )
        async with await self._client.send(self._site, request.method, path, query, passed, body) as reply:
            response = web.StreamResponse(status=reply.status, headers=headers.to_caller(reply.headers))
            content = ReplyBody(reply)
            try:
                await response.prepare(request)
                while piece := await content.read():
                    await response.write(piece)
            except BREAKS:
                break_off(request)
            return response
