"""Asks an upstream whether a remote caller's API key still works, so that a revoked key reads no prompt."""

import asyncio
import time
from collections.abc import Sequence

from aiohttp import web
from multidict import CIMultiDict

from proxy.errors import RefusalError
from proxy.http.upstream import UpstreamClient
from proxy.settings import Settings
from proxy.upstreams import DEFAULT, Upstream, vendor_of
from proxy.util.lru import Lru
from storage.interfaces import Store, StoreError
from storage.records import Filter, Grouping

RECHECK_S = 60.0
TIMEOUT_S = 10.0
REMEMBERED_KEYS = 10_000
_FREE_PATHS = {"openai": "models", "anthropic": "v1/models", "gemini": "v1beta/models"}
"""By vendor. Any other upstream is asked for `key` first, since OpenRouter's list of models needs no key."""
_OTHER_WAYS = "Use the admin token or an access token."
_FORWARDED = ("Forwarded", "X-Forwarded-For", "X-Real-IP")


def is_local(request: web.BaseRequest, settings: Settings) -> bool:
    return settings.on_loopback and not any(name in request.headers for name in _FORWARDED)


class KeyCheck:
    """Remembers each key's verdict for a minute."""

    def __init__(self, settings: Settings, store: Store, client: UpstreamClient) -> None:
        self._settings = settings
        self._store = store
        self._client = client
        self._verdicts: Lru[str, tuple[float, asyncio.Task[RefusalError | None]]] = Lru(REMEMBERED_KEYS)

    async def may_read(self, request: web.BaseRequest, scope: str, keys: Sequence[bytes]) -> bool:
        """Say whether the bearer of these API keys, if any, may read the text that is kept in their scope."""
        try:
            if keys:
                await self.require_accepted(request, scope, keys[0])
        except (RefusalError, StoreError):
            return False
        return bool(keys)

    async def require_accepted(self, request: web.BaseRequest, scope: str, key: bytes) -> None:
        """Refuse a key from another machine unless every upstream that it was used with still accepts it."""
        if self._settings.scope is not None or is_local(request, self._settings):
            return
        if not (names := await self._list_used_upstreams(scope, key)):
            return  # There is nothing to read, and a mistyped admin token must go to no vendor.
        expires, verdict = self._verdicts.get(scope) or (0.0, None)
        if verdict is None or time.monotonic() >= expires:
            upstreams = [each for name, each in self._settings.upstreams.items() if name in names]
            verdict = asyncio.create_task(self._ask(upstreams, key.decode(errors="surrogateescape")))
            self._verdicts.put(scope, (time.monotonic() + RECHECK_S, verdict), 1)
        if refusal := await asyncio.shield(verdict):
            raise refusal.with_headers({})

    async def _list_used_upstreams(self, scope: str, key: bytes) -> list[object]:
        if booked := await self._store.ledger.totals(Filter(scope), Grouping.UPSTREAM):
            return list(booked)
        if not await self._store.entries.scan(Filter(scope), limit=1):
            return []
        vendor = vendor_of(key)  # The entries were imported, so no event names their upstream.
        return [vendor.name if vendor and vendor.name in self._settings.upstreams else DEFAULT]

    async def _ask(self, upstreams: list[Upstream], key: str) -> RefusalError | None:
        if self._settings.offline or not upstreams:
            return RefusalError(403, f"This proxy cannot ask this API key's upstream about it. {_OTHER_WAYS}")
        statuses = set(await asyncio.gather(*(self._probe_status(upstream, key) for upstream in upstreams)))
        if statuses == {200}:
            return None
        if statuses & {400, 401, 403}:
            return RefusalError(401, f"The upstream no longer accepts this API key. {_OTHER_WAYS}")
        message = f"The upstream did not say whether it accepts this API key. {_OTHER_WAYS}"
        return RefusalError(503, message, headers={"Retry-After": f"{RECHECK_S:.0f}"})

    async def _probe_status(self, upstream: Upstream, key: str) -> int | None:
        """Make a free call with the key. None if no reply came."""
        vendor = upstream.vendor.name if upstream.vendor else ""
        try:
            upstream.refuse_foreign_keys([key.encode(errors="surrogateescape")])
            async with asyncio.timeout(TIMEOUT_S):
                for path in dict.fromkeys((_FREE_PATHS.get(vendor, "key"), "models")):
                    headers = CIMultiDict([upstream.key_header(path, key)])
                    if vendor == "anthropic":
                        headers["anthropic-version"] = "2023-06-01"
                    with await self._client.send(upstream, "GET", path, "", headers) as reply:
                        if reply.status not in (404, 405) or upstream.is_openrouter:
                            return reply.status
        except (RefusalError, TimeoutError):
            pass
        return None
