"""Tells which of the routes that are only relayed cost money."""

import re
from enum import Enum, auto
from typing import NamedTuple
from urllib.parse import quote, unquote

from proxy.dialects import DIALECTS, dialect_for
from proxy.dialects.dialect import PATH_PREFIX
from proxy.limits import MAX_NAME_BYTES

_BATCH_ROUTES = ("batches", "api/beta/batches")
_JOB_ROUTES = ("videos", "images/jobs", "audio/speech/jobs", *_BATCH_ROUTES)
BILLABLE_ROUTES = frozenset(
    {
        *DIALECTS,
        *_JOB_ROUTES,
        "systemone",
        "api/alpha/decisions",
        "api/alpha/extractions",
        # Where OpenAI's SDKs send media, and Cursor its chat.
        "images/generations",
        "images/edits",
        "cursor/chat/completions",
        "cursor/responses",
        # OpenAI's, Anthropic's, Gemini's and Ollama's own.
        *("audio/translations", "images/variations", "responses/compact", "threads/runs"),
        *("fine_tuning/jobs", "realtime/calls"),
        *("messages/batches", "complete"),
        *("cachedContents", "interactions"),
        *("api/chat", "api/generate", "api/embed", "api/embeddings"),
    }
)
_JOB_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:=-]{0,199}")
_FREE = re.compile(r"presets/.*|(.*/)?count_tokens|responses/input_tokens|.*:countTokens")
_BILLABLE_PATHS = re.compile(
    r"cursor/.*|(threads|evals)/[^/]+/runs(/[^/]+/submit_tool_outputs)?|videos/[^/]+/remix"
    r"|.*:(predict\w*|\w*[gG]enerate\w+|\w*[eE]mbedContents?|\w*[rR]awPredict)"  # Gemini and Vertex AI
    r"|model/.+/(invoke|converse)[a-z-]*"  # Bedrock
)
_PREFIX = re.compile(PATH_PREFIX)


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
    """Classify a path below an upstream's base URL."""
    path = unquote(path, errors="replace").strip("/")
    dialect = dialect_for(path) if method == "POST" else None
    bare = dialect.route if dialect else _PREFIX.sub("", path, count=1)
    name = quote(bare, safe="/:=", errors="replace")[:MAX_NAME_BYTES]
    # Cancelling a job shows it as a poll does.
    polled = name if method == "GET" else name.removesuffix("/cancel") if method == "POST" else ""
    parent, _, job_id = polled.rpartition("/")
    if parent in _JOB_ROUTES and job_id != "models" and (method == "GET" or polled != name):
        return Route(polled, Billing.POLL)
    if method != "POST" or _FREE.fullmatch(name):
        return Route(name, Billing.FREE)
    if name in _JOB_ROUTES:
        return Route(name, Billing.JOB)
    billable = name in BILLABLE_ROUTES or _BILLABLE_PATHS.fullmatch(name)
    return Route(name, Billing.CALL if billable else Billing.IF_REPORTED)


def job_path(route: str, job_id: str) -> str | None:
    """Say where a job is polled. A reply's `polling_url` is not used, since a key is sent to this path."""
    return f"{route}/{job_id}" if _JOB_ID.fullmatch(job_id) else None


def list_poll_paths(job: str) -> list[str]:
    """List the paths at which one job can be polled."""
    route, _, job_id = job.rpartition("/")
    return [f"{other}/{job_id}" for other in _BATCH_ROUTES] if route in _BATCH_ROUTES else [job]
