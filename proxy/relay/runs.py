"""The three places where a run takes part in a request's way."""

import itertools

from proxy.cache.response import CachedResponse
from proxy.relay.reply import Reply
from proxy.relay.request import Request


class RunHooks:
    """One run, as the relay sees it. This class only labels and numbers requests; `runic run` extends it."""

    reads_relayed_bodies = False
    """Whether bodies on the routes that are not cached are read whole, for `replay` to tell apart."""

    def __init__(self, run_id: str, name: str) -> None:
        self.id = run_id
        self.name = name
        self._numbers = itertools.count(1)

    def admit(self, request: Request) -> None:
        """Make the request one of this run's. The relay calls this once, in the order of arrival."""
        request.run, request.number = self, next(self._numbers)
        self.begin(request)
        labels = request.decision.labels._replace(run=self.name, run_id=self.id)
        request.decision = request.decision._replace(labels=labels)

    def begin(self, request: Request) -> None:
        """Adjust a numbered request's decision, plan or controls, before anything is looked up."""

    async def replay(self, request: Request) -> Reply | CachedResponse | None:
        """Answer without the store or the upstream, or return None. May raise RefusalError.

        A `CachedResponse` is booked as a hit. A `Reply` is sent as it is, with no event.
        """
        return None

    def finished(self, request: Request, reply: Reply) -> None:
        """Take note of what a request got, once, as that is queued for the store."""
