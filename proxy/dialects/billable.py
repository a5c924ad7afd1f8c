"""Which of the upstream's routes cost money, among the calls that are only relayed."""

import re
from enum import Enum, auto
from typing import NamedTuple
from urllib.parse import quote, unquote

from proxy.dialects import DIALECTS
from proxy.limits import MAX_NAME_BYTES

_BATCH_ROUTES = ("batches", "api/beta/batches")
_JOB_ROUTES = ("videos", "images/jobs", "audio/speech/jobs", *_BATCH_ROUTES)
BILLABLE_ROUTES = frozenset(
    {
        *DIALECTS,
        *_JOB_ROUTES,
        "images",
        "audio/speech",
        "audio/transcriptions",
        "systemone",
        "api/alpha/decisions",
        "api/alpha/extractions",
        # Where OpenAI's SDKs send media, and Cursor its chat.
        "images/generations",
        "images/edits",
        "cursor/chat/completions",
        "cursor/responses",
    }
)
_JOB_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:=-]{0,199}")
_FREE = re.compile(r"presets/.*|(.*/)?count_tokens")


class Billing(Enum):
    FREE = auto()
    IF_REPORTED = auto()
    """A POST that is not known to cost anything. Its reply may say otherwise."""
    CALL = auto()
    JOB = auto()
    """It starts a job, whose cost a poll shows later."""
    POLL = auto()


class Route(NamedTuple):
    name: str
    """Its label in the ledger. For a poll, the job's path."""
    billing: Billing

    @property
    def billable(self) -> bool:
        return self.billing in (Billing.CALL, Billing.JOB)

    @property
    def may_cost(self) -> bool:
        return self.billing not in (Billing.FREE, Billing.POLL)


def route_of(method: str, path: str) -> Route:
    """`path` is as the caller wrote it, less the prefix of the upstream's base."""
    name = quote(unquote(path, errors="replace").strip("/"), safe="/:=", errors="replace")[:MAX_NAME_BYTES]
    # Cancelling a job shows it as a poll does.
    polled = name if method == "GET" else name.removesuffix("/cancel") if method == "POST" else ""
    parent, _, job_id = polled.rpartition("/")
    if parent in _JOB_ROUTES and job_id != "models" and (method == "GET" or polled != name):
        return Route(polled, Billing.POLL)
    if method != "POST" or _FREE.fullmatch(name):
        return Route(name, Billing.FREE)
    if name in _JOB_ROUTES:
        return Route(name, Billing.JOB)
    billable = name in BILLABLE_ROUTES or name.startswith("cursor/")
    return Route(name, Billing.CALL if billable else Billing.IF_REPORTED)


def job_path(route: str, job_id: str) -> str | None:
    """Where a job is polled. A reply's `polling_url` is not used, since a key is sent to this path."""
    return f"{route}/{job_id}" if _JOB_ID.fullmatch(job_id) else None


def spellings(job: str) -> list[str]:
    """The paths at which one job can be polled."""
    route, _, job_id = job.rpartition("/")
    return [f"{other}/{job_id}" for other in _BATCH_ROUTES] if route in _BATCH_ROUTES else [job]
