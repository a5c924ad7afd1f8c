"""Asks the upstream, with one caller's key, what its calls cost. These requests are free."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple
from urllib.parse import urlencode

from multidict import CIMultiDict

from proxy.billing.jobs import JOB_MEMBERS, job_state
from proxy.decision.scope import KEY_HEADERS
from proxy.dialects.jsontext import Json, Skimmer, as_object
from proxy.dialects.usage import read_usage
from proxy.errors import RefusalError
from proxy.http.upstream import BREAKS, UpstreamClient, wait_asked_s
from proxy.upstreams import Upstream
from storage.records import Event, Usage

MAX_ASKING = 8
TIMEOUT_S = 60.0
"""For a reply, and for the end of a pause that the upstream has asked for."""
USUAL_PAUSE_S = 1.0
"""After a 429 that names none."""
_NATIVE_COUNTS = ("native_tokens_prompt", "native_tokens_completion")

Credentials = tuple[tuple[str, str], ...]
"""The headers that carry a key."""


class NoAnswerError(Exception):
    """The upstream could not say, and may on another try. The message never holds a key."""


class KeyRefusedError(Exception):
    """The upstream does not take the key, so another try is of no use."""


class CostReference(NamedTuple):
    """Where the cost of a call can be found."""

    generation_id: str | None
    job: str | None = None
    """The path of its job, unless a poll has shown that to have ended."""

    @staticmethod
    def of(miss: Event) -> "CostReference":
        return CostReference(miss.generation_id, miss.job)


def pick_key_headers(headers: Mapping[str, str]) -> Credentials:
    return tuple((name, headers[name]) for name in ("Authorization", *KEY_HEADERS) if name in headers)


def _read_generation_usage(record: Json) -> Usage:
    """Read the `data` of GET /generation. Its native counts are those that replies report."""
    counts = {name: record.get(name) for name in _NATIVE_COUNTS}
    costs = {"cost": record.get("total_cost"), "is_byok": record.get("is_byok"), "cost_details": record}
    return read_usage(counts | costs, () if None in counts.values() else _NATIVE_COUNTS, final=True)


class CostClient:
    """Asks for costs with one key. When the upstream asks one request to wait, all of them wait.

    Each method raises NoAnswerError or KeyRefusedError.
    """

    def __init__(
        self, client: UpstreamClient, upstream: Upstream, credentials: Credentials, turns: asyncio.Semaphore
    ) -> None:
        """`turns` bounds the questions under way, and may be shared with other keys."""
        self._client = client
        self._upstream = upstream
        self._credentials = credentials
        self._turns = turns
        self._paused_until = 0.0

    async def cost(self, reference: CostReference) -> Usage | None:
        """Return a call's usage, or None if the upstream has no cost for it so far."""
        generation_id = reference.generation_id
        if reference.job:
            job = job_state(await self._get(reference.job, "", *JOB_MEMBERS))
            if job.running:
                return None
            if job.is_final:
                return job.usage
            generation_id = job.generation_id or generation_id
        if generation_id is None:
            return None
        reply = await self._get("generation", urlencode({"id": generation_id}, errors="replace"), "data")
        usage = _read_generation_usage(as_object(reply.get("data")))
        return usage if usage.cost_known else None

    async def key(self) -> Json:
        """Return what the upstream has counted for this key, or nothing if it has no such route."""
        return as_object((await self._get("key", "", "data")).get("data"))

    async def _get(self, path: str, query: str, *names: str) -> Json:
        """Return these members of the reply, or none if there is nothing at the path."""
        skimmer = Skimmer(*names)
        sent = CIMultiDict((*self._credentials, ("Accept-Encoding", "gzip"), ("User-Agent", "runic")))
        try:
            async with self._request_slot(), asyncio.timeout(TIMEOUT_S):
                with await self._client.send(self._upstream, "GET", path, query, sent) as reply:
                    if reply.status != 200:
                        self._check_status(path, reply.status, wait_asked_s(reply.headers))
                    while chunk := await reply.read():
                        skimmer.feed(chunk)
                return skimmer.members if reply.status == 200 else {}
        except RefusalError as refusal:
            raise NoAnswerError(refusal.message) from None
        except BREAKS:
            raise NoAnswerError(f"The upstream's reply to GET /{path} broke off or took too long.") from None

    def _check_status(self, path: str, status: int, wait_s: float | None) -> None:
        """Raise, unless the status only says that there is nothing to be had."""
        said = f"The upstream answered GET /{path} with status {status}."
        if status == 401:
            raise KeyRefusedError(said)
        if wait_s is not None or status == 429:
            pause_s = USUAL_PAUSE_S if wait_s is None else wait_s
            self._paused_until = max(self._paused_until, time.monotonic() + pause_s)
        if status in (402, 408, 429) or status >= 500:
            raise NoAnswerError(said)

    @contextlib.asynccontextmanager
    async def _request_slot(self) -> AsyncIterator[None]:
        """Wait for a free slot and for the end of any pause. A paused key holds no slot."""
        while True:
            async with self._turns:
                if (wait_s := self._paused_until - time.monotonic()) <= 0:
                    yield
                    return
            if wait_s > TIMEOUT_S:
                raise NoAnswerError(f"The upstream has asked for a pause of {wait_s:,.0f} s.")
            await asyncio.sleep(wait_s)
