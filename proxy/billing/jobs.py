"""Reads whether a batch, video or other job has ended, and what it cost."""

from typing import NamedTuple

from proxy.dialects.jsontext import Json, as_object, as_text
from proxy.dialects.parser import as_id
from proxy.dialects.usage import read_any_usage
from storage.records import Usage

JOB_MEMBERS = ("id", "generation_id", "status", "usage")
_RUNNING = frozenset({"pending", "queued", "validating", "in_progress", "finalizing", "cancelling"})


class JobState(NamedTuple):
    """A job, as the reply that starts it or a poll shows it."""

    running: bool
    usage: Usage
    """Nothing while it runs, since its figures may still grow."""
    generation_id: str | None

    @property
    def is_final(self) -> bool:
        """Whether its usage is all that will be learned. A generation's record may know more."""
        return self.usage.cost_known or (any(self.usage) and not self.generation_id)


def job_state(job: Json) -> JobState:
    status, job_id = as_text(job.get("status")).lower(), as_text(job.get("id"))
    running, reported = status in _RUNNING, as_object(job.get("usage"))
    generation_id = as_id(job.get("generation_id")) or (as_id(job_id) if job_id.startswith("gen-") else None)
    # A miss is settled only once, so a batch whose cost is null waits for it.
    cost_to_come = reported.get("cost", 0) is None and generation_id is None
    usage = Usage() if running or cost_to_come else read_any_usage(reported, final=True)
    if status == "failed" and job.get("usage") is None and generation_id is None:
        usage = Usage(tokens_known=True, cost_known=True)  # It never ran, and has no record to ask for.
    return JobState(running, usage, generation_id)
