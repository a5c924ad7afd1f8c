"""One request, beside the earlier entry that is most like it."""

from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum
from itertools import islice
from typing import NamedTuple

from proxy import limits
from proxy.decision.rules.pointers import without
from proxy.dialects.jsontext import Json
from proxy.explain.comparing.circumstances import other_differences
from proxy.explain.comparing.distance import FAR, distance, is_edited_question
from proxy.explain.comparing.shortlist import shortlist
from proxy.explain.explanation import Explanation, Finding
from proxy.explain.requests.conversation import Speaker, question_of, speaker_of, thread_of, turns_of
from proxy.explain.requests.corpus import Extent
from proxy.explain.requests.request import Request
from proxy.explain.requests.values import differences
from proxy.util.pacing import briskly
from storage.interfaces import Cache
from storage.records import Entry, Filter

LISTED_DIFFERENCES = 100


class Kinship(IntEnum):
    """What a stored request is to the sent one, the most telling first."""

    SAME_QUESTION = 0
    EDITED_QUESTION = 1
    SAME_HISTORY = 2
    """They share an answer of the model's, which may also be an example in the prompt."""
    EARLIER_TURN = 3
    NONE = 4


class Match(NamedTuple):
    """A stored request, and both sides as they are compared."""

    request: Request
    kinship: Kinship
    stored: Json
    sent: Json


class _Sent:
    """The request that the others are held against."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._view = request.view()
        self._question = question_of(self._view)
        self._thread = thread_of(self._view)
        answers = (n for n, turn in enumerate(turns_of(self._view)) if speaker_of(turn) is Speaker.MODEL)
        self._history = next((self._thread[n] for n in answers), None)

    def match(self, request: Request) -> Match:
        stored, sent = request.view(), self._view
        kinship = self._kinship(stored)
        if request.rules.ignore != self._request.rules.ignore:
            # What only one side left out is not known to differ.
            stored, sent = without(stored, self._request.rules.ignore), without(sent, request.rules.ignore)
        return Match(request, kinship, stored, sent)

    def _kinship(self, stored: Json) -> Kinship:
        thread = thread_of(stored)
        if thread and thread[-1] in self._thread[:-1]:
            return Kinship.EARLIER_TURN
        if (question := question_of(stored)) == self._question:
            return Kinship.SAME_QUESTION
        if is_edited_question(question, self._question):
            return Kinship.EDITED_QUESTION
        return Kinship.SAME_HISTORY if self._history in thread else Kinship.NONE


def nearest(sent: Request, requests: Sequence[Request]) -> Match | None:
    """Of equals, the first."""
    own, best, least = _Sent(sent), None, FAR
    for match in map(own.match, briskly(shortlist(sent.text, requests))):
        if best is None or match.kinship < best.kinship:
            best, least = match, FAR
        if match.kinship is best.kinship:
            others = len(list(other_differences(match.request.entry, sent.entry)))
            if (found := distance(differences(match.stored, match.sent), others, least)) < least:
                best, least = match, found
    return best


def compared(sent: Entry, match: Match, extent: Extent) -> Explanation:
    found = briskly(differences(match.stored, match.sent))
    listed = list(islice(found, LISTED_DIFFERENCES))
    # The model is in the params too, unless they were made otherwise.
    said = {("model",), ("models",)} & {difference.steps[:1] for difference in listed}
    other = [
        difference
        for difference in other_differences(match.request.entry, sent)
        if difference.steps not in said
    ]
    reason = Finding.CHANGED if listed else Finding.CIRCUMSTANCES
    return Explanation(
        sent, reason, extent, match.request.entry.signature, listed, sum(1 for _ in found), other
    )


def nothing_near(sent: Entry, extent: Extent) -> Explanation:
    """One of the entries without params may be near, for all that is known."""
    return Explanation(sent, Finding.UNKNOWN if extent.params_missing else Finding.NEW, extent)


def among_twins(sent: Entry, twins: list[Entry]) -> Explanation:
    """Entries of the same signature have the same params, so this needs none."""
    searched = twins[: limits.EXPLAIN_CANDIDATES]
    other = min((list(other_differences(twin, sent)) for twin in briskly(searched)), key=len)
    extent = Extent(len(searched), len(twins) > len(searched))
    return Explanation(sent, Finding.CIRCUMSTANCES, extent, sent.signature, other=other)


async def twins_of(cache: Cache, sent: Entry, where: Filter) -> list[Entry]:
    same = replace(where, signature=sent.signature)
    return await cache.scan(same, limit=limits.EXPLAIN_CANDIDATES + 1, before=sent.position or None)
