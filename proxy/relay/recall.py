"""Remembers how headers and bodies were read, so that a repeated request is not parsed again."""

import hashlib
from typing import NamedTuple

from aiohttp import web

from proxy import limits
from proxy.decision.controls import Controls, is_control, read_controls
from proxy.decision.decision import Decision
from proxy.decision.scope import Caller, credentials_of
from proxy.errors import RefusalError
from proxy.gate import Credential, Gate
from proxy.lru import Lru
from proxy.settings import Settings

RawHeaders = tuple[tuple[bytes, bytes], ...]

ASK_OVERHEAD_BYTES = 1500
DECISION_OVERHEAD_BYTES = 1100
PARSED_JSON_FACTOR = 30
"""How much larger than its text a parsed X-Runic-Params can be."""


class Ask(NamedTuple):
    """What a request says outside its body."""

    digest: bytes
    credential: Credential
    controls: Controls


class _Relevance(dict[bytes, bool]):
    """Whether a header matters, by its name as sent."""

    def __missing__(self, raw_name: bytes) -> bool:
        name = raw_name.decode("latin-1").lower()
        matters = is_control(name) or name in ("authorization", "x-api-key")
        if len(self) < 4096 and len(name) < 100:
            self[raw_name] = matters
        return matters


class Recall:
    def __init__(self, settings: Settings, gate: Gate) -> None:
        self._settings = settings
        self._gate = gate
        self._matters = _Relevance()
        self._asks: Lru[tuple[str, RawHeaders], Ask] = Lru(limits.KNOWN_HEADER_BYTES)
        self.decisions: Lru[tuple[bytes, bytes, Caller], Decision] = Lru(limits.KNOWN_BODY_BYTES)
        """By the digests of the ask and of the body."""

    def ask(self, request: web.BaseRequest) -> Ask:
        matters, target = self._matters, request.raw_path
        headers = tuple([header for header in request.raw_headers if matters[header[0]]])
        ask = self._asks.get((target, headers))
        if ask is None:
            text = ascii((target, headers)).encode()
            ask = self._read(hashlib.sha256(text).digest(), headers)
            size = len(text) * (2 if ask.controls.params is None else PARSED_JSON_FACTOR)
            self._asks.put((target, headers), ask, size + ASK_OVERHEAD_BYTES)
        return ask

    def _read(self, digest: bytes, headers: RawHeaders) -> Ask:
        credential = self._gate.recognise(credentials_of(headers))
        if credential.is_admin:
            raise RefusalError(
                401, "The admin token is for Runic's own routes. Send an API key or an access token."
            )
        settings = self._settings
        controls = read_controls(headers, ignore=settings.ignore, zero_usage=settings.zero_hit_usage)
        return Ask(digest, credential, controls)

    def remember(self, key: tuple[bytes, bytes, Caller], decision: Decision) -> None:
        self.decisions.put(
            key, decision, len(decision.context) + len(decision.form) + DECISION_OVERHEAD_BYTES
        )
