"""Where a miss stands among the requests before it: it is new, a changed one, or a later turn."""

from proxy.explain.advising.offers import skeleton
from proxy.explain.comparing.nearest import Kinship, Match, compared, nearest, nothing_near
from proxy.explain.explanation import Explanation, Finding
from proxy.explain.history import first_miss
from proxy.explain.requests.corpus import Window
from proxy.explain.requests.lineage import Turn, linked
from proxy.explain.requests.profile import profile_of
from proxy.explain.requests.request import Request
from proxy.util.pacing import aside
from storage.interfaces import Ledger


def _near(turn: Turn, earlier: list[Request]) -> Match | None:
    """A turn is held against the others that went on from the same turn, or else against that one."""
    sent = turn.request
    if turn.previous:
        return nearest(sent, [each.request for each in turn.previous.branches[-2::-1] or [turn.previous]])
    match = nearest(sent, earlier)
    if match is None or match.kinship <= Kinship.EDITED_QUESTION:
        return match
    # In a short prompt, an id or a time can outweigh all that stayed the same.
    alike = profile_of(sent).thread and sent.noted(skeleton) == match.request.noted(skeleton)
    return match if alike else None


async def place(sent: Request, window: Window, ledger: Ledger) -> Explanation:
    turn = (await aside(linked, [*reversed(window.requests), sent]))[-1]
    match = await aside(_near, turn, window.requests)
    if match is None:
        return nothing_near(sent.entry, window.extent)
    explanation = await aside(compared, sent.entry, match, window.extent)
    if turn.follows_a_miss:
        first = await first_miss(ledger, turn)
        explanation.reason = Finding.CONTINUED if first is turn else Finding.LATER_TURN
        explanation.parted_at = None if first is turn else first.request.entry.signature
    return explanation
