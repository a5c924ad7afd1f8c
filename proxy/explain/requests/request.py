"""A stored or refused request, as searches hold it."""

import json
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeVar

from proxy.decision.matching import ShapedRequest
from proxy.decision.params import Recipe
from proxy.decision.rules.marks import put_labels, rules_in
from proxy.decision.rules.shaping import MaskedParams, mask_params
from proxy.dialects import DIALECTS
from proxy.dialects.jsontext import Json
from proxy.explain.requests.values import parse
from proxy.util.rules import FOLDER, Rules
from storage.records import Entry

SEAM = b'"}'
"""Ends most messages and blocks in canonical JSON, and is rare in their text."""
MOST_PIECES = 5000

T = TypeVar("T")


@dataclass(slots=True, eq=False)
class Text:
    """Canonical params, cut at their seams, so that a turn that many requests repeat is held once."""

    pieces: list[bytes]
    size: int
    notes: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, params: bytes) -> "Text":
        return cls(params.split(SEAM, MOST_PIECES), len(params))

    def whole(self) -> bytes:
        return SEAM.join(self.pieces)


@lru_cache(maxsize=256)
def rules_of(context: str) -> Rules:
    """The rules that shaped the entries with this context."""
    return rules_in(json.loads(context))


@dataclass(frozen=True, slots=True)
class Request:
    """An entry with its params."""

    entry: Entry = field(compare=False)
    text: Text

    @property
    def rules(self) -> Rules:
        return rules_of(self.entry.context)

    @property
    def takes_rules(self) -> bool:
        """Not where the caller chose the params."""
        return self.entry.labels.route in DIALECTS and "explicit" not in json.loads(self.entry.context)

    @property
    def setting(self) -> Hashable:
        """What must match besides the params, less the masks and renames."""
        entry, labels = self.entry, self.entry.labels
        context = json.dumps(json.loads(entry.context) | {"mask": None, "rename": None}, sort_keys=True)
        return labels.scope, labels.intent, labels.session, entry.sample, entry.form, context

    @property
    def _folders(self) -> tuple[str, ...]:
        """The folder that it came from is known only as one of its names."""
        return self.entry.names if FOLDER in self.rules.rename else ()

    def noted(self, work: Callable[..., T], *args: Hashable) -> T:
        """`work(self, *args)`, done once for as long as the text is held."""
        notes, key = self.text.notes, (work, *args)
        if key not in notes:
            notes[key] = work(self, *args)
        result: T = notes[key]
        return result

    def body(self) -> Json:
        body: Json = json.loads(self.text.whole())
        return body

    def under(self, rules: Rules) -> ShapedRequest:
        """Its params, as the relay would make them under these rules."""
        return Recipe(None, rules, self._folders).make(self.body(), ())

    def shape(self, rules: Rules) -> MaskedParams:
        return mask_params(self.body(), rules, self._folders)

    def view(self, rules: Rules | None = None) -> Json:
        """For comparing: with labels in place of what is masked or renamed, by its own rules unless told."""
        rules = self.rules if rules is None else rules
        shown: Json = parse(self.text.whole())
        if rules.mask or rules.rename:
            put_labels(shown, self.shape(rules))
        return shown
