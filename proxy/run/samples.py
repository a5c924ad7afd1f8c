"""Numbers the repeats of a request, for `--repeats fresh`."""

import itertools
from collections import defaultdict

from proxy.decision.decision import Decision


class Samples:
    """The k-th repeat of a request is sample k-1, unless it names a sample itself."""

    def __init__(self) -> None:
        self._taken: dict[tuple[bytes, str], set[int]] = defaultdict(set)
        self._lent: dict[tuple[bytes, str], set[int]] = {}

    def next_of(self, decision: Decision) -> Decision:
        if decision.sample:
            return decision
        taken = self._taken[decision.key, decision.form]
        start = 0 if len(taken) in taken else len(taken)  # Without a gap, the next is the count.
        return decision.with_sample(next(n for n in itertools.count(start) if n not in taken))

    def take(self, decision: Decision) -> Decision:
        numbered = self.next_of(decision)
        if not decision.sample:
            taken = self._lent[numbered.key, numbered.form] = self._taken[decision.key, decision.form]
            taken.add(numbered.sample)
        return numbered

    def give_back(self, numbered: Decision) -> None:
        """After a passing fault. The retry takes the sample, as the first try will on a run without one."""
        if taken := self._lent.pop((numbered.key, numbered.form), None):
            taken.discard(numbered.sample)
