"""Replaces names in one text, and tells whether a stored name is left in any other spelling."""

import html
import json
import re
from collections.abc import Callable, Iterable, Mapping
from urllib.parse import unquote

from proxy.dialects.jsontext import STRING, parses, with_halves_joined
from proxy.dialects.names import MIN_NAME_LENGTH, Span, Unescaped, find_names
from proxy.dialects.renaming.documents import Edit, edited

GAP = "\0"
"""Stands between texts that are searched together."""

_JSON_STRING = re.compile(rf"({STRING.decode()})(\s*+:)?")
"""A string, and the colon that makes it a key."""
_INTEGER = re.compile(r"(?<![\w.+-])[1-9][0-9]*(?![\w.])")
_CODE_UNIT = re.compile(r"\\++(?:u([0-9a-fA-F]{4}))?")
_SLASHES = re.compile(r"[\\/]+")
_LEAD_IN = re.compile(r"\\[nrt]|(?<![\w-])-[a-z]|/private")
"""What ends in a letter and yet leaves a path whole: an escape, an option such as -I, macOS's real /tmp."""
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af]")
"""Thai, Lao, Japanese, Chinese and Korean, whose words touch a name without being part of it."""
_LOOSE_READINGS: tuple[Callable[[str], str], ...] = (
    lambda text: text.replace("\\", ""),
    lambda text: _SLASHES.sub("/", text),
    lambda text: _LEAD_IN.sub(" ", text),
    lambda text: _UNSPACED.sub(r" \g<0> ", text),
)
_COMMAND_KEYS = ("command", "commands", "cmd")
_WORD_ENDS = frozenset(" \t\n;&|<>()")
"""Where a shell ends a word that is not in quotes."""


def escaped(edit: Edit, read: Unescaped, *, ascii_only: bool, offset: int = 0) -> Edit:
    """An edit of a JSON string's value as one of its source, which begins at `offset`."""
    spelling = json.dumps(edit.text, ensure_ascii=ascii_only or not edit.text.isprintable())[1:-1]
    return Edit(offset + read.in_source(edit.start), offset + read.in_source(edit.end), spelling)


class Substitution:
    """One renaming, through all the texts of one answer. It raises ValueError where it is in doubt."""

    def __init__(self, mapping: Mapping[str, str]) -> None:
        self.changes = {stored: new for stored, new in mapping.items() if stored != new}
        self._mapping = mapping
        self._stored = [name for name in mapping if len(name) >= MIN_NAME_LENGTH]
        self._new = [
            mapping[name] for name in mapping if min(len(name), len(mapping[name])) >= MIN_NAME_LENGTH
        ]
        self._prose: list[str] = []
        self._others: list[str] = []

    def edits(self, text: str, *, is_json: bool = False) -> list[Edit]:
        """What renames a text. Inside JSON, however deep, a name is read and written with escapes."""
        if (is_json or text.lstrip().startswith(("{", "["))) and parses(text.encode(errors="replace")):
            return self._json_edits(text)
        if is_json and text.strip():
            raise ValueError("arguments are not JSON")
        spans = find_names(text, self._stored)
        edits = [Edit(start, end, self._mapping[name]) for start, end, name in spans]
        if find_names(edited(text, edits), self._new) != self._moved(edits):
            raise ValueError("a new name would stand where no stored name did")
        self._prose.append(edited(text, [edit._replace(text=GAP) for edit in edits]))
        return [edit for edit, (*_, name) in zip(edits, spans, strict=True) if name in self.changes]

    def check_none_left(self, fixed: Iterable[str]) -> None:
        """No stored name is in these texts that cannot be rewritten, nor in the rest of those that were."""
        # Clients join an answer's texts, so a name may run from one into the next.
        left = _decoded(GAP.join([*fixed, *self._others, *self._prose, "".join(self._prose)]))
        names = [_decoded(name).rstrip("/\\") or name for name in self.changes]
        for reading in _LOOSE_READINGS:
            if find_names(reading(left), [reading(name).strip() for name in names]):
                raise ValueError("a stored name is in a place or a spelling that cannot be rewritten")

    def check_none_cut(self) -> None:
        """No text stops in the middle of a stored name."""
        for text in self._prose:
            for stored, new in self.changes.items():
                begun = (stored[:length] for length in range(MIN_NAME_LENGTH, len(stored)))
                if text.endswith(tuple(start for start in begun if not new.startswith(start))):
                    raise ValueError("a token limit has cut a stored name")

    def _json_edits(self, source: str) -> list[Edit]:
        edits, key = [], ""
        for string in _JSON_STRING.finditer(source):
            read = Unescaped(string[1][1:-1])
            key = read.text if string[2] else key
            for edit in self.edits(read.text):
                if key in _COMMAND_KEYS and _splits_a_word(read.text, edit):
                    raise ValueError("a shell would take a new name for several words")
                edits.append(escaped(edit, read, ascii_only="\\u" in string[1], offset=string.start() + 1))
        return sorted([*edits, *self._number_edits(_JSON_STRING.sub(lambda s: GAP * len(s[0]), source))])

    def _number_edits(self, stringless: str) -> list[Edit]:
        """An id may be written as an integer. It is renamed if the new one is an integer too."""
        edits = [
            Edit(*number.span(), self.changes[number[0]])
            for number in _INTEGER.finditer(stringless)
            if len(number[0]) >= MIN_NAME_LENGTH and _INTEGER.fullmatch(self.changes.get(number[0], ""))
        ]
        self._others.append(edited(stringless, [edit._replace(text=GAP) for edit in edits]))
        return edits

    def _moved(self, edits: list[Edit]) -> list[Span]:
        """Where the edits put the new names."""
        spans, shift = [], 0
        for start, end, name in edits:
            if name in self._new:
                spans.append((start + shift, start + shift + len(name), name))
            shift += len(name) - (end - start)
        return spans


def _splits_a_word(command: str, edit: Edit) -> bool:
    """As `rm -r /my work/build` would, which removes `/my`."""
    gained = _WORD_ENDS.intersection(edit.text).difference(command[edit.start : edit.end])
    return bool(gained) and not command.endswith(('"', "'"), 0, edit.start)


def _decoded(text: str) -> str:
    """In lower case, and with the escapes of URLs, HTML and source code read."""
    text = _CODE_UNIT.sub(lambda found: chr(int(found[1], 16)) if found[1] else found[0], text)
    return html.unescape(unquote(with_halves_joined(text))).lower()
