"""Notes the credentials of a command's requests, so that a cassette can withhold them."""

from aiohttp import web

from proxy.cassette.redaction import secrets_of


class Entrance:
    def __init__(self) -> None:
        self.secrets: set[bytes] = set()

    def note(self, request: web.BaseRequest) -> None:
        self.secrets |= secrets_of(request)
