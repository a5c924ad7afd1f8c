"""What is found out about one miss."""

from dataclasses import dataclass, field
from enum import StrEnum

from proxy.decision.policy import Reason
from proxy.explain.advising.tips import Rule
from proxy.explain.requests.corpus import Extent
from proxy.explain.requests.values import Difference
from storage.records import Entry, Outcome


class Finding(StrEnum):
    """Why a request missed, where the relay knew only that nothing was stored for it."""

    NEW = "new"
    NEW_INPUTS = "new-inputs"
    CHANGED = "changed"
    CIRCUMSTANCES = "circumstances"
    CONTINUED = "continued"
    LATER_TURN = "later-turn"
    DELETED = "deleted"
    NOT_STORED = "not-stored"
    REPLACED = "replaced"
    BYPASSED = "bypassed"
    UNKNOWN = "unknown"


@dataclass(slots=True)
class Explanation:
    """Why one request missed."""

    sent: Entry
    reason: Finding | Reason
    extent: Extent = field(default_factory=Extent)
    nearest: str | None = None
    differences: list[Difference] = field(default_factory=list)
    left_out: int = 0
    other: list[Difference] = field(default_factory=list)
    parted_at: str | None = None
    """The signature of its conversation's first miss."""
    earlier_outcome: Outcome | None = None
    """Why the answer to the same request was not stored before."""
    rule: Rule | None = None
