"""Replaces names in the texts of one answer, and refuses where the result could be wrong."""

import json
import re
from collections.abc import Callable, Iterable, Mapping

from proxy.dialects.jsontext import STRING, parses
from proxy.dialects.names import MIN_NAME_LENGTH, Span, UnescapedText, find_names
from proxy.dialects.renaming.documents import Edit, UnsafeAnswerError, apply_edits
from proxy.dialects.renaming.quotes import has_word, normalise_text

SEPARATOR = "\0"
"""Goes between texts that are searched together."""
_REPLACED = "\1"
"""Goes in place of a name that has been dealt with."""

_JSON_STRING = re.compile(rf"({STRING.decode()})(\s*+:)?")
"""A string, and the colon that makes it a key."""
_SLASHES = re.compile("//+")
_SPELLINGS: tuple[Callable[[str], str], ...] = (
    lambda text: text.replace("\\", "").replace("'", "").replace('"', ""),
    lambda text: _SLASHES.sub("/", text.replace("\\", "/")),
)
_COMMONPLACE = re.compile(
    r"(?!\d+(?:\.\d+){3}$)[\W_]*(?:[\d.,]+|[^\W\d_]{1,20})[\W_]*|(?:[a-zA-Z]:|~|\.)?[/\\][^/\\]+[/\\]?"
)
"""A plain number, which an IP address is not, a word, or a path of one folder."""
_ASSIGNED_PORT = re.compile(r"[3-6]\d{4}")
_SYNTAX = frozenset("\"'`$*?;&|<>()[]{}!#~%\\/:=,^\t\r\n")
"""The characters that mean something in code or in a command. A space is judged by where it goes."""
_PATH_KEY = re.compile(r"(?i).*(?:path|file|dir|folder|cwd).*")
_COMMAND_KEYS = ("command", "commands", "cmd")
_QUOTED_COMMAND = re.compile(r"(?i)(?: -l?c|eval|system|exec\w*|popen|run|call)[ (]+.$")
_SENTENCE = re.compile(r"[-*\d. ]*[A-Z][a-z']*[ ,](?!.* -\w)[^<>|&$=]*[.!?:]\s*")


def escape_edit(edit: Edit, read: UnescapedText, *, ascii_only: bool, offset: int = 0) -> Edit:
    """Turn an edit of a JSON string's value into an edit of its source, which begins at `offset`."""
    spelling = json.dumps(edit.text, ensure_ascii=ascii_only or not edit.text.isprintable())[1:-1]
    return Edit(offset + read.in_source(edit.start), offset + read.in_source(edit.end), spelling)


def could_be_chance(name: str) -> bool:
    """Tell whether an answer might hold this text without meaning the name."""
    return len(name) < MIN_NAME_LENGTH or bool(_COMMONPLACE.fullmatch(name))


def _as_local_addresses(mapping: Mapping[str, str]) -> dict[str, str]:
    """Put a local host before each port that the system assigned, since there it cannot stand by chance."""
    ports = [pair for pair in mapping.items() if all(map(_ASSIGNED_PORT.fullmatch, pair))]
    return {f"{host}:{old}": f"{host}:{new}" for old, new in ports for host in ("localhost", "127.0.0.1")}


class Substitution:
    """Replaces names in text that repeats the request, where every occurrence is known to be the name."""

    def __init__(self, mapping: Mapping[str, str]) -> None:
        self.changes = {stored: new for stored, new in mapping.items() if stored != new}
        self._mapping = {stored: new for stored, new in mapping.items() if len(stored) >= MIN_NAME_LENGTH}

    def edits(self, text: str, *, is_json: bool = False, key: str = "") -> list[Edit]:
        """Return the edits that rename a text. Inside JSON, however deep, escapes are read and written."""
        if (is_json or text.lstrip().startswith(("{", "["))) and parses(text.encode(errors="replace")):
            return self._json_edits(text)
        if is_json and text.strip():
            raise UnsafeAnswerError("the answer has tool arguments that are not JSON")
        spans = find_names(text, self._mapping)
        edits = [Edit(start, end, self._mapping[name]) for start, end, name in spans]
        self._inspect(text, edits, key)
        return [edit for edit in edits if edit.text != text[edit.start : edit.end]]

    def _json_edits(self, source: str) -> list[Edit]:
        edits, key, done = [], "", 0
        for string in _JSON_STRING.finditer(source):
            self._inspect(source[done : string.start()], [], "")
            read, done = UnescapedText(string[1][1:-1]), string.end()
            key = read.text if string[2] else key
            for edit in self.edits(read.text, key=key):
                edits.append(
                    escape_edit(edit, read, ascii_only="\\u" in string[1], offset=string.start() + 1)
                )
        self._inspect(source[done:], [], "")
        return edits

    def _inspect(self, text: str, edits: list[Edit], key: str) -> None:
        """See one text with its edits, and the key that it has in a JSON object."""


class CheckedSubstitution(Substitution):
    """Replaces names in the model's own words. Raises UnsafeAnswerError where it is in doubt."""

    def __init__(self, mapping: Mapping[str, str]) -> None:
        super().__init__({**_as_local_addresses(mapping), **mapping})
        self._new = [new for new in self._mapping.values() if len(new) >= MIN_NAME_LENGTH]
        for name in filter(could_be_chance, self.changes):
            self._mapping.pop(name, None)  # It stays in the text, where `check_none_left` finds it.
        self._left: list[str] = []

    def remaining_text(self) -> str:
        """Return all the texts so far, normalised, and less the names that were replaced."""
        return normalise_text(SEPARATOR.join(self._left))

    def check_none_left(self, remaining: str, fixed: str) -> None:
        """Refuse a changed name in the remaining text, or in the fields that cannot be rewritten."""
        for spell in _SPELLINGS if self.changes else ():
            # Clients join an answer's texts, so a name may run from one into the next.
            said, others = spell(remaining.replace(SEPARATOR, "")), spell(fixed)
            for name in self.changes:
                spelled = spell(normalise_text(name).rstrip("/\\")).strip() or name
                if could_be_chance(name):
                    if spelled in said or has_word(others, spelled):
                        raise UnsafeAnswerError(f"the answer holds {name!r}, which could be there by chance")
                elif spelled in said or spelled in others:
                    raise UnsafeAnswerError(f"the answer holds {name!r} where it cannot be renamed")

    def check_none_cut(self, changes: Iterable[tuple[str, str]]) -> None:
        """Refuse a text that stops in the middle of a value that has changed."""
        for stored, new in changes:
            starts = (stored[:length] for length in range(MIN_NAME_LENGTH, min(len(stored), 1000)))
            changed = tuple(start for start in starts if not new.startswith(start))
            if any(text.endswith(changed) for text in self._left):
                raise UnsafeAnswerError(f"a token limit cut the answer within {stored!r}")

    def _inspect(self, text: str, edits: list[Edit], key: str) -> None:
        for edit in edits:
            old = text[edit.start : edit.end]
            gained, is_flag = set(edit.text).difference(old), edit.text[:1] == "-" != old[0]
            if gained & _SYNTAX or is_flag or (" " in gained and not _allows_space(text, edit, key)):
                raise UnsafeAnswerError(f"{edit.text!r} would need quoting in code or in a command")
        if self.changes and find_names(apply_edits(text, edits), self._new) != self._new_name_spans(edits):
            raise UnsafeAnswerError("the answer already holds one of the new names")
        self._left.append(apply_edits(text, [edit._replace(text=_REPLACED) for edit in edits]))

    def _new_name_spans(self, edits: list[Edit]) -> list[Span]:
        spans, shift = [], 0
        for start, end, name in edits:
            if name in self._new:
                spans.append((start + shift, start + shift + len(name), name))
            shift += len(name) - (end - start)
        return spans


def _allows_space(text: str, edit: Edit, key: str) -> bool:
    """Tell whether a name is in quotes, begins an argument that takes a path, or is in a sentence.

    Anywhere else a shell might split it: `rm -r /my work/build` removes `/my`.
    """
    before = text[: edit.start]
    line = before.rpartition("\n")[2]
    if line.endswith(('"', "'")) and line.count(line[-1]) % 2:
        return not _QUOTED_COMMAND.search(line)
    if not before and _PATH_KEY.fullmatch(key):
        return True
    in_code = key in _COMMAND_KEYS or before.count("```") % 2 or (line.count("`") % 2 and line[-1] != "`")
    return not in_code and bool(_SENTENCE.fullmatch(line + text[edit.end :].partition("\n")[0]))
