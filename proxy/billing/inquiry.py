"""Asks the upstream, with one caller's key, what its calls cost. These requests are free."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Mapping
from email.utils import parsedate_to_datetime
from typing import NamedTuple
from urllib.parse import urlencode

from multidict import CIMultiDict

from proxy.billing.figures import JOB_MEMBERS, generation_usage, job_state
from proxy.decision.scope import KEY_HEADERS
from proxy.dialects.jsontext import Json, as_object
from proxy.dialects.skimming import Skimmer
from proxy.errors import RefusalError
from proxy.http.reply_body import ReplyBody
from proxy.http.upstream import BREAKS, Upstream
from storage.records import Event, Usage

MAX_ASKING = 8
PATIENCE_S = 60.0
"""For a reply, and for the end of a pause that the upstream has asked for."""
USUAL_PAUSE_S = 1.0
"""After a 429 that names none."""

Credentials = tuple[tuple[str, str], ...]
"""The headers that carry a key."""


class NoAnswerError(Exception):
    """The upstream could not say, and may on another try. The message never holds a key."""


class KeyRefusedError(Exception):
    """The upstream does not take the key, so another try is of no use."""


class Clues(NamedTuple):
    """Where the cost of a call can be found."""

    generation_id: str | None
    job: str | None = None
    """The path of its job, unless a poll has shown that to have ended."""

    @staticmethod
    def of(miss: Event) -> "Clues":
        return Clues(miss.generation_id, miss.job)


def credentials_in(headers: Mapping[str, str]) -> Credentials:
    return tuple((name, headers[name]) for name in ("Authorization", *KEY_HEADERS) if name in headers)


def _pause_s(retry_after: str) -> float:
    if retry_after.isdecimal():
        return float(retry_after)
    with contextlib.suppress(ValueError, OverflowError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return USUAL_PAUSE_S


class Inquiry:
    """The questions that one key can ask. All keep a pause that the upstream asks of one.

    Each raises NoAnswerError or KeyRefusedError.
    """

    def __init__(self, upstream: Upstream, credentials: Credentials, turns: asyncio.Semaphore) -> None:
        """`turns` bounds the questions under way, and may be shared with other keys."""
        self._upstream = upstream
        self._credentials = credentials
        self._turns = turns
        self._quiet_until = 0.0

    async def cost(self, clues: Clues) -> Usage | None:
        """A call's figures, or None if the upstream has no cost for it so far."""
        generation_id = clues.generation_id
        if clues.job:
            job = job_state(await self._get(clues.job, "", *JOB_MEMBERS))
            if job.running:
                return None
            if job.usage.cost_known:
                return job.usage
            generation_id = job.generation_id or generation_id
        if generation_id is None:
            return None
        reply = await self._get("generation", urlencode({"id": generation_id}, errors="replace"), "data")
        usage = generation_usage(as_object(reply.get("data")))
        return usage if usage.cost_known else None

    async def key(self) -> Json:
        """What the upstream has counted for this key. Empty if it has no such route."""
        return as_object((await self._get("key", "", "data")).get("data"))

    async def _get(self, path: str, query: str, *names: str) -> Json:
        """These members of the reply. Empty if there is nothing at the path."""
        skimmer = Skimmer(*names)
        sent = CIMultiDict((*self._credentials, ("Accept-Encoding", "gzip"), ("User-Agent", "runic")))
        try:
            async with (
                self._turn(),
                asyncio.timeout(PATIENCE_S),
                await self._upstream.send("GET", path, query, sent, None) as reply,
            ):
                if reply.status != 200:
                    self._heed(path, reply.status, reply.headers.get("Retry-After", "").strip())
                content = ReplyBody(reply)
                while chunk := await content.read():
                    skimmer.feed(chunk)
                return skimmer.members if reply.status == 200 else {}
        except RefusalError as refusal:
            raise NoAnswerError(refusal.message) from None
        except BREAKS:
            raise NoAnswerError(f"The upstream's reply to GET /{path} broke off or took too long.") from None

    def _heed(self, path: str, status: int, retry_after: str) -> None:
        """Raises unless the status only says that there is nothing to be had."""
        said = f"The upstream answered GET /{path} with status {status}."
        if status == 401:
            raise KeyRefusedError(said)
        if retry_after or status == 429:
            self._quiet_until = max(self._quiet_until, time.monotonic() + _pause_s(retry_after))
        if status in (408, 429) or status >= 500:
            raise NoAnswerError(said)

    @contextlib.asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        """A key that was told to wait holds up no other."""
        while True:
            async with self._turns:
                if (wait_s := self._quiet_until - time.monotonic()) <= 0:
                    yield
                    return
            if wait_s > PATIENCE_S:
                raise NoAnswerError(f"The upstream has asked for a pause of {wait_s:,.0f} s.")
            await asyncio.sleep(wait_s)
