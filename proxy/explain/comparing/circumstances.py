"""What tells entries apart besides their params."""

from collections.abc import Iterator
from typing import Any

from proxy.decision.controls import PROVIDER_KEYS
from proxy.explain.requests.values import ABSENT, Difference, parse
from storage.records import Entry


def _circumstances(entry: Entry) -> dict[str, Any]:
    context = parse(entry.context)
    explicit, ignored = context.pop("explicit", False), context.pop("ignore", [])
    made = (
        "X-Runic-Params"
        if explicit
        else f"the body less {', '.join(ignored)}"
        if ignored
        else "the whole body"
    )
    headers = {f"header {name}": value for name, value in context.pop("headers", {}).items()}
    return {
        "session": entry.labels.session,
        "sample": b"%d" % entry.sample,
        **context,
        **headers,
        "params made from": made,
        "form": entry.form,
    }


def other_differences(stored: Entry, sent: Entry) -> Iterator[Difference]:
    """The one step of each is what differs, in words."""
    old, new = _circumstances(stored), _circumstances(sent)
    for what in new | old:
        sides = old.get(what, ABSENT), new.get(what, ABSENT)
        if sides[0] != sides[1]:
            if what == f"header {PROVIDER_KEYS}":  # Even a hash of credentials is not for showing.
                sides = (
                    (ABSENT if sides[0] is ABSENT else "(keys)"),
                    (ABSENT if sides[1] is ABSENT else "(other keys)"),
                )
            yield Difference((what,), *sides)
