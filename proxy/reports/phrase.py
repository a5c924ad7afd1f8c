"""Matches a search phrase against an entry's prompt and answer, and cuts out the passage that holds it."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from proxy.reports.texts import answer_texts, fold, is_streamed, prompt_texts
from storage.records import Entry

MAX_PHRASE_CHARACTERS = 1000
FRAGMENT_CHARACTERS = 12
CONTEXT_CHARACTERS = 60
WINDOW_CHARACTERS = 4 * MAX_PHRASE_CHARACTERS

_NEVER_ESCAPED = re.compile(r'[^\x00-\x20"\\/]+')
_QUOTED = re.compile(r"""" ?([^" ][^"]*?) ?"|' ?([^' ][^']*?) ?'""")


class Side(StrEnum):
    """Where in an entry a phrase stands."""

    ANSWER = "answer"
    PROMPT = "prompt"


class Passage(NamedTuple):
    """A phrase as an entry spells it, with the words around it."""

    before: str
    text: str
    after: str


def _may_span_strings(fragment: str, stream: str) -> bool:
    """Say whether a fragment is in one JSON string of a stream, or could be split over several."""
    if fragment in stream:
        return True
    cuts: list[int] = []
    for end in range(1, len(fragment)):
        if f'{fragment[:end]}"' in stream or any(f'"{fragment[cut:end]}"' in stream for cut in cuts):
            cuts.append(end)
    return any(f'"{fragment[cut:]}' in stream for cut in cuts)


class Phrase:
    """Words in a row, matched as `fold` reduces them. Raises ValueError if blank or too long."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_PHRASE_CHARACTERS:
            raise ValueError(f"a phrase has at most {MAX_PHRASE_CHARACTERS:,} characters; give a part of it")
        typed = fold(text, keep_markup=True)
        if not typed:
            raise ValueError("the phrase is blank; give the words to search for")
        quoted = _QUOTED.fullmatch(typed)
        self._typed = quoted[1] or quoted[2] if quoted else typed
        self.folded = fold(self._typed)
        """What `searchable_text` holds for every entry that matches."""
        fragments = {word[:FRAGMENT_CHARACTERS] for word in _NEVER_ESCAPED.findall(self.folded)}
        self._fragments = sorted(fragments, key=len, reverse=True)

    def is_in(self, text: str) -> bool:
        # Markup that was typed must be there, or deleting by `__init__` would erase every "initial".
        return self._typed in fold(text, keep_markup=self._typed != self.folded)

    def _may_be_in(self, json_text: bytes, *, streamed: bool = False) -> bool:
        """Rule out most entries without parsing them. An escape, whole or split, could be any letter."""
        if b"\\u" in json_text or (streamed and b'\\\\"' in json_text):
            return True
        folded = fold(json_text.decode(errors="replace"))
        return all(
            _may_span_strings(fragment, folded) if streamed else fragment in folded
            for fragment in self._fragments
        )

    def find(self, entry: Entry, side: Side) -> str | None:
        """Return the first text on that side of the entry that holds the phrase."""
        texts: Iterable[str] = ()
        if side is Side.PROMPT and self._may_be_in(entry.params_text or b""):
            texts = prompt_texts(entry)
        elif side is Side.ANSWER and self._may_be_in(entry.body, streamed=is_streamed(entry)):
            texts = answer_texts(entry)
        return next(filter(self.is_in, texts), None)

    def passage(self, text: str) -> Passage:
        """Locate the phrase in a text that holds it. Folding changes lengths, so this bisects."""
        starts = range(0, len(text), WINDOW_CHARACTERS)
        low = next((at for at in starts if self.is_in(text[at : at + 2 * WINDOW_CHARACTERS])), None)
        low, high = (0, len(text)) if low is None else (low, low + 2 * WINDOW_CHARACTERS)
        end = bisect_left(range(high), True, low, key=lambda at: self.is_in(text[low:at]))
        start = bisect_left(range(end), True, low, key=lambda at: not self.is_in(text[at:end])) - 1
        first, last = max(0, start - CONTEXT_CHARACTERS), end + CONTEXT_CHARACTERS
        parts = (
            "…" * (first > 0) + text[first:start],
            text[start:end][:WINDOW_CHARACTERS],
            text[end:last] + "…" * (last < len(text)),
        )
        return Passage(*(part.encode(errors="replace").decode() for part in parts))
