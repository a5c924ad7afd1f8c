"""What the ledger knows of why a request missed."""

from itertools import pairwise

from proxy.decision.policy import Reason
from proxy.explain.explanation import Explanation, Finding
from proxy.explain.requests.lineage import Turn
from storage.interfaces import Ledger, Store
from storage.records import Entry, Event, Filter, Outcome

LOOKED_AT = 100
"""Of a signature's events or entries."""

_REASONS = {reason.value: reason for reason in Reason if reason is not Reason.NEW}


def passed_over(sent: Entry, miss: Event | None) -> Finding | Reason | None:
    """Why stored answers did not count, if they did not. Events of the first format do not say which."""
    if miss and miss.reason in _REASONS:
        return _REASONS[miss.reason]
    if miss and miss.outcome is Outcome.BYPASSED:
        return Finding.BYPASSED
    return Finding.REPLACED if sent.replaces else None


async def _events_before(ledger: Ledger, of: Entry, until: Entry, caller: str | None) -> list[Event]:
    """Those of the decision that `of` has, newest first."""
    scope, intent, model, session, *_ = of.labels
    where = Filter(scope, intent, model, session, caller, of.signature, until_ms=until.created_ms + 1)
    events = [event for _, event in await ledger.page(where, limit=LOOKED_AT, newest_first=True)]
    own = next((n for n, event in enumerate(events) if event.id == until.miss_id), -1)
    return [event for event in events[own + 1 :] if event.outcome not in (Outcome.SETTLED, Outcome.BYPASSED)]


def _paid_by(event: Event) -> bytes | None:
    return event.id if event.outcome else event.miss_id


async def asked_before(store: Store, sent: Entry, caller: str | None) -> Explanation | None:
    """If the same request came before, and what it left is gone or was never stored."""
    events = await _events_before(store.ledger, sent, sent, caller)
    event = next((each for each in events if _paid_by(each) not in (None, sent.miss_id)), None)
    if event is None:
        return None
    if event.outcome not in (None, Outcome.STORED):
        return Explanation(sent, Finding.NOT_STORED, earlier_outcome=event.outcome)
    where = Filter(scope=sent.labels.scope, session=sent.labels.session, signature=sent.signature)
    twins = await store.cache.scan(where, limit=LOOKED_AT + 1)
    # Another sample's answer may have gone by a refresh.
    accounted = any(
        twin.miss_id == _paid_by(event) or (twin.replaces and twin.key != sent.key) for twin in twins
    )
    return None if accounted or len(twins) > LOOKED_AT else Explanation(sent, Finding.DELETED)


async def first_miss(ledger: Ledger, turn: Turn) -> Turn:
    """The turn from which its run missed. A run that resumes another has only hits before that."""
    run = [turn]
    while run[-1].follows_a_miss and run[-1].previous:
        run.append(run[-1].previous)
    entries = [each.request.entry for each in run]
    repeated = await ledger.hit_counts({entry.miss_id for entry in entries[1:] if entry.miss_id})
    for each, (entry, previous) in zip(run, pairwise(entries), strict=False):
        if previous.miss_id in repeated:
            events = await _events_before(ledger, previous, entry, None)
            if events and events[0].outcome is None:
                return each
    return run[-1]
