"""Which options have been taken up already, and so are never offered."""

from collections.abc import Iterable

from proxy.explain.advising.tips import PER_INPUT, Option
from proxy.explain.requests.request import rules_of
from proxy.util.rules import Rules
from storage.records import Entry


def marks_of(rules: Rules, *, per_input: bool) -> frozenset[str]:
    marks = frozenset((*rules.ignore, *rules.preset_ignore, *rules.mask, *rules.rename))
    return marks | PER_INPUT.marks if per_input else marks


def marks_in(entry: Entry) -> frozenset[str]:
    return marks_of(rules_of(entry.context), per_input=entry.share is not None)


class InForce:
    """The server's own flags; and, since a header or another process can set them too, what entries show."""

    def __init__(self, flags: frozenset[str], entries: Iterable[Entry]) -> None:
        self._flags = flags
        self._last_seen = {
            (entry.labels.scope, entry.labels.intent, mark): entry.position
            for entry in sorted(entries, key=lambda entry: entry.position)
            for mark in marks_in(entry)
        }

    def lacking(self, options: Iterable[Option], missed: Entry) -> tuple[Option, ...]:
        """Those of the options that have not come into force since this miss."""
        scope, intent = missed.labels[:2]

        def is_set(mark: str) -> bool:
            return mark in self._flags or 0 < missed.position < self._last_seen.get((scope, intent, mark), 0)

        return tuple(option for option in options if not all(map(is_set, option.marks)))
