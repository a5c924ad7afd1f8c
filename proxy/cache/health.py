"""What is wrong with the store right now."""

import logging

from storage.interfaces import StoreError

READ = "read"
WRITE = "write to"
SPILL = "keep a spill file for"
CLAIM = "claim calls in"

log = logging.getLogger("runic")


class Health:
    """The activities that are failing, each named to complete "cannot … the store"."""

    def __init__(self) -> None:
        self.faults: dict[str, str] = {}
        """The cause of each failure, by activity."""
        self.stalled: set[str] = set()
        """The activities that have timed out. Nobody waits for one until it has recovered."""

    def fail(self, activity: str, cause: str | Exception) -> None:
        if activity not in self.faults:
            trace = None if isinstance(cause, str | StoreError) else cause
            log.warning("cannot %s the store, and will keep trying: %s", activity, cause, exc_info=trace)
        self.faults[activity] = str(cause)

    def stall(self, activity: str) -> None:
        self.stalled.add(activity)
        if activity not in self.faults:
            self.fail(activity, "it does not answer in time")

    def recover(self, activity: str) -> None:
        if self.faults.pop(activity, None) is not None:
            self.stalled.discard(activity)
            log.warning("can %s the store again", activity)
