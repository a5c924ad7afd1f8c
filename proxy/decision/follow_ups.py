"""Checks that a hit under rules does not make its follow-ups, by `previous_response_id`, wrong hits.

A follow-up's request holds none of the earlier turns, so it hits whatever their hidden text is now. So a
response may serve other hidden text only if no kept answer after it depends on what has changed.
"""

import hashlib
from typing import NamedTuple

from proxy.decision.aliases import alias_of, continued_id
from proxy.decision.matching import HiddenValues, UnsafeAnswerError, adapt_answer
from proxy.dialects import DIALECTS, RequestTraits
from proxy.util.rules import Rules
from storage.records import Alias, Entry

ROUTE = "responses"


class FollowUp(NamedTuple):
    """A kept answer whose request named an earlier response."""

    entry: Entry
    alias: Alias | None
    """Says what the rules hide of its own request."""


def response_id_of(entry: Entry) -> str | None:
    """Read from an entry's answer the id by which a later request may continue it."""
    if entry.labels.route != ROUTE:
        return None
    reader = DIALECTS[ROUTE].reader(entry.content_type)
    reader.feed(entry.body)
    return reader.finish(RequestTraits(), limit_in_signature=False).generation_id


def follow_up_key(scan_key: bytes, response_id: str) -> bytes:
    """Return the alias key under which one scan lists the follow-ups of a response."""
    return hashlib.sha256(scan_key + response_id.encode()).digest()


def follow_up_alias(scan_key: bytes, rules: Rules, entry: Entry) -> Alias | None:
    """Make the alias that lists an entry under the response that it continues, if there is one."""
    if not (previous := continued_id(entry)):
        return None
    hidden = own.hidden if (own := alias_of(entry, rules)) else HiddenValues().dump()
    return Alias(follow_up_key(scan_key, previous), entry.key, entry.sample, hidden, entry.position)


def is_unaffected(follow_up: FollowUp, stored: HiddenValues, new: HiddenValues) -> bool:
    """Tell whether a follow-up's answer stays as it is when an earlier turn's hidden values change.

    A value that its own request hides too is left out, since its own hit will check and rewrite that.
    """
    entry, alias = follow_up
    own = HiddenValues.parse(alias.hidden) if alias else HiddenValues()

    def less_own(olds: tuple[str, ...], news: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(
            old if old in own.masked + own.names else now for old, now in zip(olds, news, strict=False)
        )

    masked, names = less_own(stored.masked, new.masked), less_own(stored.names, new.names)
    sides = HiddenValues(stored.masked, stored.names), HiddenValues(masked, names, visible=new.visible)
    try:
        return adapt_answer(DIALECTS[ROUTE], entry.body, entry.content_type, *sides).body == entry.body
    except UnsafeAnswerError:
        return False
