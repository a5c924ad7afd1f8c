"""Remembers how headers and bodies were read, so that a repeated request is not parsed again."""

import hashlib

from aiohttp import web
from blake3 import blake3
from msgspec import Struct

from proxy import limits, presets
from proxy.auth.auth import Auth, Credential
from proxy.decision.controls import Controls, is_control, read_controls
from proxy.decision.decision import Decision, Target, decide
from proxy.decision.params import Recipe
from proxy.decision.policy import Plan, plan_for
from proxy.decision.scope import KEY_HEADERS, Caller, credentials_of
from proxy.dialects import Dialect, usage_only
from proxy.errors import RefusalError
from proxy.settings import Settings
from proxy.upstreams import Upstream
from proxy.util.lru import Lru, RepeatDetector
from proxy.util.offload import offload_if_large

RawHeaders = tuple[tuple[bytes, bytes], ...]
RequestKey = tuple[bytes, bytes | str, Caller]
"""The digest of the headers, a short body or the digest of a longer one, and who sent them."""

SHORT_BODY_BYTES = 4 * limits.KIB
"""Keeping such a body costs less than making its digest."""
HEADERS_OVERHEAD_BYTES = 1500
DECISION_OVERHEAD_BYTES = 1200
PARSED_JSON_FACTOR = 30
"""How much larger than its text a parsed X-Runic-Params can be."""
PATTERN_WORK_FACTOR = 32
"""A caller's own pattern may match every character, and must not hold up the other callers."""
_NO_DIALECT = usage_only("")


def _digest_of(body: bytes) -> str:
    """Hash with BLAKE3, which is three times as fast as SHA-256. The result is text, so no body equals it."""
    return blake3(body).hexdigest()


class Destination(Struct, frozen=True):
    """Where a request's path leads."""

    upstream: Upstream
    path: str
    """Below the upstream's base URL."""
    dialect: Dialect | None
    """None if no request for this path is cached."""


class ParsedHeaders(Struct, frozen=True):
    """What a request says outside its body."""

    digest: bytes
    credential: Credential
    controls: Controls
    target: Target


class _HeaderMatters(dict[bytes, bool]):
    """Whether a header matters, by its name as sent."""

    def __missing__(self, raw_name: bytes) -> bool:
        name = raw_name.decode("latin-1").lower()
        matters = is_control(name) or name in ("authorization", *KEY_HEADERS, "content-type")
        if len(self) < 4096 and len(name) < 100:
            self[raw_name] = matters
        return matters


class RequestMemo:
    """The parsed headers and the decisions of recent requests."""

    def __init__(self, settings: Settings, auth: Auth) -> None:
        self._settings = settings
        self._auth = auth
        self._recipe = Recipe(None, settings.rules, settings.folders)
        self._matters = _HeaderMatters()
        self._headers: Lru[tuple[str, RawHeaders], ParsedHeaders] = Lru(limits.KNOWN_HEADER_BYTES)
        self._decisions: Lru[RequestKey, tuple[Decision, Plan, None]] = Lru(limits.KNOWN_BODY_BYTES)
        self._requests = RepeatDetector()

    def headers(self, request: web.BaseRequest, destination: Destination) -> ParsedHeaders:
        """Parse the path and the headers that matter, or refuse them."""
        matters = self._matters
        key = request.raw_path, tuple([header for header in request.raw_headers if matters[header[0]]])
        if (parsed := self._headers.get(key)) is None:
            text = ascii(key).encode()
            parsed = self._parse(hashlib.sha256(text).digest(), key[1], key[0].partition("?")[2], destination)
            size = len(text) * (2 if parsed.controls.recipe.explicit is None else PARSED_JSON_FACTOR)
            self._headers.put(key, parsed, size + HEADERS_OVERHEAD_BYTES)
        return parsed

    def _parse(self, digest: bytes, raw: RawHeaders, query: str, to: Destination) -> ParsedHeaders:
        settings, upstream = self._settings, to.upstream
        secrets = credentials_of(raw, query)
        credential = self._auth.classify_secrets(secrets)
        if credential.is_admin:
            raise RefusalError(
                401, "The admin token is for Runic's own routes. Send an API key or an access token."
            )
        if any(secret.startswith(b"AWS4-") for secret in secrets):
            raise RefusalError(400, "Runic cannot relay a request that is signed for AWS, as Bedrock's are.")
        if not settings.offline and credential.token_digest is None:
            upstream.refuse_foreign_keys(secrets, query)
        controls = read_controls(
            raw,
            query,
            recipe=self._recipe,
            presets=presets.load,
            zero_usage=settings.zero_hit_usage,
            per_input=settings.per_input,
        )
        content_type = next((value for name, value in raw if name.lower() == b"content-type"), b"")
        url, dialect = None if settings.portable_entries else upstream.url, to.dialect or _NO_DIALECT
        target = Target(url, dialect, query, content_type.decode("latin-1"), to.path, upstream.name)
        return ParsedHeaders(digest, credential, controls, target)

    async def decide(
        self, parsed: ParsedHeaders, body: bytes, caller: Caller
    ) -> tuple[Decision, Plan, bytes | None]:
        """Return a request's decision and plan, and its params if it had to be parsed."""
        size, controls = len(body), parsed.controls
        same = body if size <= SHORT_BODY_BYTES else await offload_if_large(size, _digest_of, body)
        if known := self._decisions.get(key := (parsed.digest, same, caller)):
            return known
        work = size * PATTERN_WORK_FACTOR if controls.has_patterns else size
        decision, params = await offload_if_large(work, decide, body, parsed.target, controls, caller)
        offline, require_intent = self._settings.offline, self._settings.require_intent
        plan = plan_for(decision.traits, controls, offline=offline, require_intent=require_intent)
        if self._requests.is_repeat(key):
            text = len(same) + len(decision.context) + len(decision.form) + len(decision.applied)
            size = text + decision.traits.structure.size + decision.hidden.size + DECISION_OVERHEAD_BYTES
            self._decisions.put(key, (decision, plan, None), size)
        return decision, plan, params
