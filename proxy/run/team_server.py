"""Sends requests to the `runic serve` that `--server` names."""

from multidict import CIMultiDict

from proxy.billing.cost_client import Credentials
from proxy.dialects.jsontext import Json, as_object, as_text, load_object
from proxy.errors import RefusalError
from proxy.http.upstream import UpstreamClient, UpstreamReply
from proxy.limits import MAX_BODY_BYTES
from proxy.upstreams import Upstream


class TeamServer:
    """A team's server. Its methods raise RefusalError."""

    def __init__(self, url: str) -> None:
        self._upstream = Upstream("server", url)
        self._client = UpstreamClient()
        self.aclose = self._client.aclose

    async def send(
        self, method: str, target: str, sent: CIMultiDict[str], body: bytes | None
    ) -> UpstreamReply:
        path, _, query = target.partition("?")
        try:
            return await self._client.send(self._upstream, method, path, query, sent, body)
        except RefusalError as refusal:
            raise RefusalError(refusal.status, refusal.message.replace("--upstream", "--server")) from None

    async def ask(self, credential: Credentials, method: str, target: str, body: bytes | None = None) -> Json:
        """Call one of the routes below /runs."""
        with await self.send(method, target, CIMultiDict(credential), body) as reply:
            answer = await reply.peek(MAX_BODY_BYTES)
        if reply.ok and (found := load_object(answer)) and found.keys() & {"runs", "hits", "partings"}:
            return found
        raise RefusalError(reply.status, message_of(answer) or f"It answered {reply.status}. Is it Runic?")


def message_of(body: bytes) -> str:
    return as_text(as_object(as_object(load_object(body)).get("error")).get("message"))
