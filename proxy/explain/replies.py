"""An explanation as JSON."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import orjson

from proxy.decision.rules.pointers import pointer_to
from proxy.explain.comparing.changes import changes, in_context
from proxy.explain.explanation import Explanation
from proxy.explain.requests.values import ABSENT, Difference, text_of
from proxy.explain.wording import verdict
from proxy.util.pacing import paced

LISTED_CHANGES = 20


def _fragment(value: Any) -> orjson.Fragment:
    return orjson.Fragment(text_of(value))


def _sides(difference: Difference) -> dict[str, orjson.Fragment]:
    """A side that is absent has no key, which tells it from null."""
    sides = {"stored": difference.stored, "sent": difference.sent}
    return {name: _fragment(value) for name, value in sides.items() if value is not ABSENT}


def _edits(differences: list[Difference]) -> Iterator[dict[str, Any]]:
    """Where the two sides differ, of each difference whose sides are both text."""
    for steps, old, new in differences:
        if isinstance(old, str) and isinstance(new, str):
            found = list(paced(changes(old, new)))
            listed = list(islice(in_context(old, new, found), LISTED_CHANGES))
            yield {
                "path": _fragment(pointer_to(steps)),
                "changes": _fragment(listed),
                "changesLeftOut": len(found) - len(listed),
            }


def explanation_json(explanation: Explanation) -> dict[str, Any]:
    return {
        "nearest": explanation.nearest,
        "differences": [
            {"path": _fragment(pointer_to(d.steps)), **_sides(d)} for d in explanation.differences
        ],
        "differencesLeftOut": explanation.left_out,
        "other": [{"what": d.steps[0], **_sides(d)} for d in explanation.other],
        **explanation.extent.json(),
        "edits": list(_edits(explanation.differences)),
        "reason": explanation.reason.value,
        "message": verdict(explanation),
        "partedAt": explanation.parted_at,
        "rule": explanation.rule and explanation.rule.json(),
    }
