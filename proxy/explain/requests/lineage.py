"""Which request continues which. Hits leave no entry, so a rerun shows as a branch of the earlier run."""

from collections import ChainMap, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from proxy.explain.requests.profile import profile_of
from proxy.explain.requests.request import Request
from proxy.util.pacing import paced


@dataclass(slots=True, eq=False)
class Turn:
    """A request in the tree of conversations."""

    request: Request
    previous: "Turn | None"
    branches: "list[Turn]" = field(default_factory=list)
    """The requests that continue it, oldest first."""

    @property
    def follows_a_miss(self) -> bool:
        """The run that paid for a turn is the first to go on from it. Any later run had it as a hit."""
        return self.previous is not None and self.previous.branches[0] is self

    def followers(self) -> list[Request]:
        """The later turns of its own run."""
        turn, later = self, []
        while turn.branches:
            turn = turn.branches[0]
            later.append(turn.request)
        return later


def linked(oldest_first: Iterable[Request]) -> list[Turn]:
    turns: list[Turn] = []
    latest: dict[tuple[object, ...], ChainMap[int, Turn]] = defaultdict(lambda: ChainMap({}, {}))
    for request in paced(oldest_first):
        labels, profile = request.entry.labels, profile_of(request)
        ends = latest[labels.scope, labels.intent, labels.session, request.entry.sample]
        turn = Turn(request, next(filter(None, map(ends.get, reversed(profile.thread[:-1]))), None))
        if turn.previous:
            turn.previous.branches.append(turn)
        whole, stems = ends.maps
        whole.update(dict.fromkeys(profile.thread[-1:], turn))
        stems.update(dict.fromkeys(profile.stems, turn))
        turns.append(turn)
    return turns
