"""Defines the hooks by which a run numbers, replays and observes its requests."""

import itertools

from msgspec.structs import replace

from proxy.auth.accounts import Account, Limit, SharedAccount
from proxy.cache.cache import Cache
from proxy.cache.response import CachedResponse
from proxy.decision.controls import RunLabel
from proxy.errors import RefusalError
from proxy.relay.reply import Reply
from proxy.relay.request import Request
from proxy.util.lru import Lru
from proxy.util.units import parse_usd
from storage.interfaces import Ledger
from storage.records import Filter, scoped_run_id

REMEMBERED_RUNS = 1000


class RunHooks:
    """One run, as the relay sees it. This class only labels and numbers requests; `runic run` extends it."""

    reads_relayed_bodies = False
    """Whether bodies on the routes that are not cached are read whole, for `replay` to tell apart."""

    budget: Account | None = None

    def __init__(self, run_id: str, name: str, *, numbered: bool = True) -> None:
        """A run that several processes may serve is not `numbered`. The store then numbers its steps."""
        self.id = run_id
        self.name = name
        self._numbers = itertools.count(1) if numbered else itertools.repeat(0)

    def admit(self, request: Request) -> None:
        """Make the request one of this run's. The relay calls this once, in the order of arrival."""
        request.run, request.number = self, next(self._numbers)
        self.begin(request)
        labels = request.decision.labels._replace(run=self.name, run_id=self.id)
        request.decision = replace(request.decision, labels=labels)

    def begin(self, request: Request) -> None:
        """Adjust a numbered request's decision, plan or controls, before anything is looked up."""

    async def replay(self, request: Request) -> Reply | CachedResponse | None:
        """Answer without the store or the upstream, or return None. May raise RefusalError.

        A `CachedResponse` is booked as a hit. A `Reply` is sent as it is, with no event.
        """
        return None

    def finished(self, request: Request, reply: Reply) -> None:
        """Take note of what a request got, once, as that is queued for the store."""


class NamedRuns:
    """The runs that callers of `runic serve` name in their headers."""

    def __init__(self, ledger: Ledger, cache: Cache) -> None:
        self._ledger = ledger
        self._cache = cache
        self._recent: Lru[tuple[str, RunLabel], RunHooks] = Lru(REMEMBERED_RUNS)

    def get(self, scope: str, label: RunLabel) -> RunHooks:
        if (run := self._recent.get((scope, label))) is None:
            run = RunHooks(scoped_run_id(scope, label.id), label.name, numbered=False)
            try:
                if label.budget is not None:
                    limit = Limit(parse_usd(label.budget), Filter(run_id=run.id))
                    run.budget = SharedAccount((run.id,), limit, self._ledger, self._cache)
            except ValueError as error:
                raise RefusalError(400, f"Bad X-Runic-Run-Budget: {error}.") from None
            self._recent.put((scope, label), run, 1)
        return run
