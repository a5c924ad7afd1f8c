"""Where a command's requests come in, ahead of the proxy's own handler."""

from collections.abc import Iterable

from aiohttp import web

from proxy.auth.vendors import foreign_key
from proxy.cassette.redaction import secrets_of
from proxy.decision.scope import credentials_of
from proxy.http.replies import error_reply
from proxy.run.environment import ForeignKey


class Entrance:
    """Notes the requests' credentials if asked to, and turns foreign keys away."""

    def __init__(self, foreign: Iterable[ForeignKey], *, notes_secrets: bool) -> None:
        self._foreign = {each.key: each for each in foreign}
        self._reads_secrets = notes_secrets or bool(self._foreign)
        self.secrets: set[bytes] = set()

    def refusal_of(self, request: web.BaseRequest) -> web.Response | None:
        if not self._reads_secrets:
            return None
        self.secrets |= secrets_of(request)
        for key in self._foreign.keys() & credentials_of(request.raw_headers):
            _, variable, owner = self._foreign[key]
            return error_reply(foreign_key(owner, variable), request.path.rpartition("/v1/")[2])
        return None
