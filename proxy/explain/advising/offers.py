"""The fewest options under which one request would have hit another's entry, by the relay's own code."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice

from proxy import presets
from proxy.decision.signature import canonical
from proxy.dialects.jsontext import Json
from proxy.explain.advising.kinds import PATTERNS
from proxy.explain.advising.masks import mask_for
from proxy.explain.advising.tips import IGNORE, PRESET, Option, ignoring
from proxy.explain.comparing.changes import changes
from proxy.explain.requests.conversation import speaker_at, without_answers
from proxy.explain.requests.outline import apart
from proxy.explain.requests.profile import outline_of
from proxy.explain.requests.question import QUESTION_FIELDS
from proxy.explain.requests.request import Request, Text
from proxy.explain.requests.values import differences
from proxy.util.rules import FOLDER, Rules

MOST_OPTIONS = 8
MOST_CHANGES = 200
"""Of those in two requests, how many are looked at. A mask for these may well cover the rest."""


@cache
def _presets() -> dict[str, Rules]:
    return {name: presets.load(name) for name in presets.names()}


@cache
def _every_preset() -> Rules:
    """Less the folder that a run starts in, which no entry tells."""
    rules = sum(_presets().values(), Rules())
    return Rules(mask=rules.mask, rename=tuple(set(rules.rename) - {FOLDER}))


def _sum(request: Request, options: Iterable[Option]) -> Rules:
    return sum((option.rules for option in options), request.rules)


def skeleton(request: Request) -> bytes:
    """Its question, less all that any option could hide. Only requests that share it are worth trying."""
    return outline_of(request, request.view(request.rules + _every_preset() + Rules(mask=PATTERNS))).question


def _fitting_presets(sent: Request) -> list[Option]:
    """Those that find text of theirs. A field that one ignores could be any program's."""
    shape = sent.shape(sent.rules + _every_preset())
    found = {*shape.masks, *shape.renames} - {*sent.rules.mask, *sent.rules.rename}
    return [
        Option(PRESET, name, "", rules, marks)
        for name, rules in _presets().items()
        if (marks := frozenset(found.intersection(rules.mask + rules.rename)))
    ]


def _masks(stored: Json, sent: Json) -> Iterator[Option | None]:
    for steps, old, new in differences(stored, sent):
        if steps[0] in QUESTION_FIELDS and isinstance(old, str) and isinstance(new, str):
            speaker = speaker_at(sent, steps)
            for change in changes(old, new):
                yield mask_for(new, change.sent, speaker, acts=bool(sent.get("tools")))


def _unites(options: Sequence[Option], stored: Request, sent: Request) -> bool:
    rules = _sum(sent, options)
    old, new = stored.under(rules), sent.under(rules)
    return (old.signed, old.applied) == (new.signed, new.applied)


def offer(sent: Request, stored: Request) -> tuple[Option, ...]:
    """Empty if there are none, or if ignoring fields would do."""
    options = _fitting_presets(sent)
    old, new = (request.view(_sum(sent, options)) for request in (stored, sent))
    masks = dict.fromkeys(filter(None, islice(_masks(old, new), MOST_CHANGES)))
    fields = apart(outline_of(stored, old), outline_of(sent, new))
    options += [*islice(masks, MOST_OPTIONS), *map(ignoring, fields[:MOST_OPTIONS])]
    if not (options and _unites(options, stored, sent)):
        return ()
    for option in options[::-1]:
        if _unites(fewer := [other for other in options if other is not option], stored, sent):
            options = fewer
    hides_text = any(option.name != IGNORE for option in options)
    return tuple(options) if hides_text and len(options) <= MOST_OPTIONS else ()


def offer_ahead(
    sent: Request, stored: Request, sent_later: Request, stored_later: Request
) -> tuple[Option, ...]:
    """The offer for a parting, with what a later turn of the two runs would need. Empty if none would do.

    After a hit the model's words and ids would have been the stored ones, so those are left out.
    """
    first = sent.noted(offer, stored)
    later = offer(
        *(Request(r.entry, Text.of(canonical(without_answers(r.body())))) for r in (sent_later, stored_later))
    )
    both = {option[:2]: option for option in (*first, *(each for each in later if each.name != IGNORE))}
    return tuple(both.values()) if later and _unites(list(both.values()), stored, sent) else ()
