"""A phrase to search for, and whether an entry holds it."""

import json
import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

from proxy.dialects.sse import is_event_stream
from proxy.reports.texts import answer_texts, prompt_texts
from storage.records import Entry

MAX_PHRASE_CHARACTERS = 1000
CLUE_CHARACTERS = 12

_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])++')
_NEVER_ESCAPED = re.compile(r'[^\x00-\x20"\\/]+')


def _fold(text: str, form: Literal["NFC", "NFD"] = "NFC") -> str:
    """Equal whatever the letter case, Turkish included, and however an accent is encoded."""
    folded = unicodedata.normalize(form, text.casefold())
    return folded.replace("i\u0307", "i").replace("ı", "i")


def _unescaped(text: str) -> str:
    """A tool's result is often JSON inside a string, with escapes of its own."""
    return _ESCAPES.sub(lambda escapes: str(json.loads(f'"{escapes[0]}"')), text)


def _in_pieces(clue: str, stream: str) -> bool:
    """Whether it is in one JSON string, or in the end of one, some whole ones and the start of another."""
    if clue in stream:
        return True
    cuts: list[int] = []
    for end in range(1, len(clue)):
        if f'{clue[:end]}"' in stream or any(f'"{clue[cut:end]}"' in stream for cut in cuts):
            cuts.append(end)
    return any(f'"{clue[cut:]}' in stream for cut in cuts)


class Phrase:
    """Words in a row. Any white space may stand between them. Raises ValueError if it has none."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_PHRASE_CHARACTERS:
            raise ValueError(f"a phrase has at most {MAX_PHRASE_CHARACTERS:,} characters; give a part of it")
        words = _fold(text.removeprefix("\ufeff")).split()
        if not words:
            raise ValueError("the phrase is blank; give the words to search for")
        self._pattern = re.compile(r"\s++".join(map(re.escape, words)))
        clues = _NEVER_ESCAPED.findall(_fold(" ".join(words), "NFD"))
        self._clues = sorted({clue[:CLUE_CHARACTERS] for clue in clues}, key=len, reverse=True)

    def in_prompt(self, entry: Entry) -> bool:
        return self._may_be_in(entry.params_text or b"") and self._in_any(prompt_texts(entry))

    def in_answer(self, entry: Entry) -> bool:
        streamed = is_event_stream(entry.content_type)
        return self._may_be_in(entry.body, streamed=streamed) and self._in_any(answer_texts(entry))

    def _may_be_in(self, json_text: bytes, *, streamed: bool = False) -> bool:
        """Rules out most entries without parsing them. An escape, whole or split, could be any letter."""
        if b"\\u" in json_text or (streamed and b'\\\\"' in json_text):
            return True
        folded = _fold(json_text.decode(errors="replace"), "NFD")
        return all(_in_pieces(clue, folded) if streamed else clue in folded for clue in self._clues)

    def _in_any(self, texts: Iterable[str]) -> bool:
        search = self._pattern.search
        return any(
            search(_fold(text)) or ("\\" in text and search(_fold(_unescaped(text)))) for text in texts
        )
