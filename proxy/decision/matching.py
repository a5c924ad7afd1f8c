"""Decides whether one request's answer may serve another under rules, for the cache, cassettes and advice.

`shape_request` puts a request under the rules. Two requests are equal under them if their `signed` and
`applied` are equal. `adapt_answer` then decides whether the answer to one may be given to the other.
"""

import copy
import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from proxy.decision.rules.pointers import reached, without
from proxy.decision.rules.shaping import HiddenSpan, mask_params
from proxy.decision.rules.strings import Steps
from proxy.decision.signature import canonical
from proxy.dialects import Dialect
from proxy.dialects.jsontext import Json
from proxy.dialects.names import MIN_NAME_LENGTH
from proxy.dialects.reader import BodyFormat, format_of
from proxy.dialects.renaming.answer import Changes, rewritten
from proxy.dialects.renaming.documents import UnsafeAnswerError
from proxy.dialects.renaming.quotes import is_time
from proxy.util.rules import Rules

__all__ = ["UnsafeAnswerError"]

ContextFields = tuple[tuple[str, Any], ...]
"""Names and values that must match besides the params."""

ROUTING_FIELDS = ("preset", "fallbacks")
"""They choose a model, so they count even where the params leave them out."""
_ITEM_IDS = "/input/*/id"
_FIELDS_OF_A_REFERENCE = frozenset({"id", "type", "status"})
_MAX_IGNORED_CHARS = 200
"""A longer string of an ignored field is not looked for in the answer."""
_STRING_OVERHEAD_BYTES = 60
_ID = re.compile(r"(?=.*[a-zA-Z])(?=.*\d.*[a-zA-Z].*\d)[\w-]{8,}")


class HiddenValues(NamedTuple):
    """What the rules hid of one request."""

    masked: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    digest: str = ""
    """Stands for `masked` and `ignored` where prompts are not kept."""
    repeated: bool = False
    """With a digest: whether the answer repeats any of what it stands for."""

    # Known only of a request in hand, and never stored.
    visible: bytes = b""
    hides_limit: bool = False

    @property
    def size(self) -> int:
        """About how many bytes it holds in memory."""
        values = (*self.masked, *self.names, *self.ignored)
        return len(self.visible) + sum(map(len, values)) + _STRING_OVERHEAD_BYTES * len(values)

    def dump(self) -> str:
        return json.dumps(self[:5], separators=(",", ":"))

    @classmethod
    def parse(cls, text: str) -> "HiddenValues":
        masked, names, ignored, digest, repeated, *_ = json.loads(text)
        return cls(tuple(masked), tuple(names), tuple(ignored), digest, repeated)

    def without_prompt_text(self, dialect: Dialect, body: bytes, content_type: str) -> "HiddenValues":
        """Keep only the names, and enough about the rest to check this answer later."""
        all_changed = self._replace(masked=("",) * len(self.masked), ignored=())
        try:
            adapt_answer(dialect, body, content_type, self, all_changed)
        except UnsafeAnswerError:
            return HiddenValues(names=self.names, digest=_digest(self), repeated=True)
        return HiddenValues(names=self.names, digest=_digest(self))


def _digest(hidden: HiddenValues) -> str:
    return hashlib.sha256(json.dumps((hidden.masked, hidden.ignored)).encode()).hexdigest()[:32]


class ShapedRequest(NamedTuple):
    """The params of one request, as they are and under the rules."""

    text: bytes
    """As canonical JSON."""
    signed: bytes
    """The same, less what is ignored, and with placeholders for what is masked or renamed."""
    applied: ContextFields = ()
    """The rules that touched it, and the routing fields that they hid. Empty if it matches only literally."""
    hidden: HiddenValues = HiddenValues()
    spans: Callable[[], list[tuple[Steps, list[HiddenSpan]]]] = list
    """Lists each string that has masked or renamed parts."""
    excess: str = ""
    """Why the masks and renames could not be applied, if they could not."""


def shape_request(
    params: Json,
    rules: Rules,
    folders: Sequence[str] = (),
    limit_fields: Sequence[str] = (),
    already_ignored: Collection[str] = (),
) -> ShapedRequest:
    """Apply the rules to a request's params. Raises ValueError where `canonical` does.

    `folders` are what `${cwd}` stands for. `already_ignored` are pointers whose fields the params have lost.
    """
    kept = without(params, rules.ignore)
    by_presets = {each for each in rules.preset_ignore if each in already_ignored or reached(kept, each)}
    ignored = tuple(sorted({*rules.ignore, *by_presets}))
    kept = _without_preset_ignores(kept, by_presets - set(rules.ignore))
    masked = mask_params(kept, rules, folders)
    if not ignored and masked.signed is masked.text:
        return ShapedRequest(masked.text, masked.text, excess=masked.excess)

    def hidden_of(fields: ContextFields) -> ContextFields:
        """Pick the fields that are not signed. A mask or a rename may have hidden any but a number."""
        return tuple(
            (name, value)
            for name, value in fields
            if reached(kept, f"/{name}") != [value]
            or not (isinstance(value, int | float) or masked.signed is masked.text)
        )

    if limits := fields_given(params, limit_fields):
        hides_limit = bool(hidden_of(limits))
    else:
        hides_limit = any(_overlap(pointer, name) for pointer in ignored for name in limit_fields)
    applied = (("ignore", ignored), ("mask", masked.masks), ("rename", masked.renames))
    ignored_strings = _strings_in([reached(params, pointer) for pointer in ignored])
    return ShapedRequest(
        masked.text if kept is params else canonical(params),
        masked.signed,
        (*(pair for pair in applied if pair[1]), *hidden_of(fields_given(params, ROUTING_FIELDS))),
        HiddenValues(
            masked.masked, masked.names, tuple(ignored_strings), "", False, masked.signed, hides_limit
        ),
        masked.spans,
        masked.excess,
    )


def fields_given(params: Json, names: Sequence[str]) -> ContextFields:
    """Return those of the fields that have a value. A name with a slash leads into an object."""
    return tuple(
        (name, value) for name in names for value in reached(params, f"/{name}") if value is not None
    )


def _overlap(pointer: str, name: str) -> bool:
    """Tell whether a pointer leads to a field, to one that holds it, or into it."""
    return all(step in ("*", key) for step, key in zip(pointer.split("/")[1:], name.split("/"), strict=False))


def _without_preset_ignores(params: Json, pointers: set[str]) -> Json:
    """Remove these fields, but keep the id of an item that only refers to an earlier one."""
    rest: Json = without(params, pointers)
    items, left = params.get("input"), rest.get("input")
    if _ITEM_IDS in pointers and isinstance(items, list) and isinstance(left, list) and rest is not params:
        rest["input"] = [
            item if _is_reference(item) else less for item, less in zip(items, left, strict=True)
        ]
    return rest


def _is_reference(item: object) -> bool:
    return isinstance(item, dict) and not any(item[key] for key in item.keys() - _FIELDS_OF_A_REFERENCE)


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(item)
    elif isinstance(value, str) and MIN_NAME_LENGTH <= len(value.strip()) <= _MAX_IGNORED_CHARS:
        yield value


def labelled(params: Json, shaped: ShapedRequest) -> Json:
    """Copy the params with a label in place of each masked or renamed part, for showing and comparing."""
    numbers = {name: n for n, name in enumerate(shaped.hidden.names, 1)}
    shown = copy.deepcopy(params)
    for (*steps, last), spans in shaped.spans():
        container: Any = shown
        for step in steps:
            container = container[step]
        text, done = container[last], 0
        parts: list[str] = []
        for span in spans:
            parts += (text[done : span.start], f"‹name {numbers[span.name]}›" if span.name else "‹masked›")
            done = span.end
        container[last] = "".join((*parts, text[done:]))
    return shown


class Adapted(NamedTuple):
    """A stored answer that is fit for another request."""

    body: bytes
    renamed: bool = False
    """Whether the request has other names than the stored one."""
    masked: bool = False
    """Whether its masked text differs."""
    differences: str = ""
    """Each masked text and name that differs, as a JSON list of the stored one and this request's.

    A masked text is listed for each of its places, in order, since it may have changed differently in each.
    """


def adapt_answer(
    dialect: Dialect, body: bytes, content_type: str, stored: HiddenValues, new: HiddenValues
) -> Adapted:
    """Check a stored answer for a request that equals its own under the rules, and give it the new names.

    Raises UnsafeAnswerError, which says why, if the answer may depend on hidden text that has changed.
    """
    if len(stored.names) != len(new.names):
        raise UnsafeAnswerError("the requests do not have as many names")
    names = dict(zip(stored.names, new.names, strict=True))
    # An entry of format 1 or 2 that kept no params has no masked texts to pair up.
    pairs = dict.fromkeys(zip(stored.masked, new.masked, strict=False))
    masked = [(old, now) for old, now in pairs if old != now]
    differs = bool(masked)
    if stored.digest and stored.digest != _digest(new):
        if stored.repeated:
            raise UnsafeAnswerError("the answer repeats hidden text, and some of that has changed")
        differs = bool(new.masked)
    ignored = set(stored.ignored).difference(new.ignored)
    renamed = stored.names != new.names
    if not (renamed or masked or ignored or new.hides_limit):
        return Adapted(body, masked=differs)
    if dialect.media:
        if renamed or masked:
            raise UnsafeAnswerError("a picture may show the text that has changed, and a voice say it")
        return Adapted(body)
    ids = _masked_ids(list(pairs), names, new.visible)
    changes = Changes(
        names | ids, [pair for pair in masked if pair[0] not in ids], ignored, new.visible, new.hides_limit
    )
    streamed = format_of(body, content_type) is BodyFormat.STREAM
    try:
        body = rewritten(body, changes, dialect.places, streamed=streamed)
    except RecursionError:
        raise UnsafeAnswerError("the answer is nested too deeply to be checked") from None
    changed = {old for old, now in (*masked, *names.items()) if old != now}
    every = (*zip(stored.masked, new.masked, strict=False), *names.items())
    differing = [pair for pair in every if pair[0] in changed]
    return Adapted(body, renamed, differs, json.dumps(differing) if differing else "")


def _masked_ids(pairs: list[tuple[str, str]], names: dict[str, str], visible: bytes) -> dict[str, str]:
    """Pick the masked texts that are as safe to rewrite as a name: ids that changed one to one."""
    ids = {old: new for old, new in pairs if old != new and _ID.fullmatch(old) and _ID.fullmatch(new)}
    if not ids:
        return {}
    olds, news = (Counter(side) for side in zip(*pairs, *names.items(), strict=True))
    return {
        old: new
        for old, new in ids.items()
        if olds[old] == news[new] == 1 and not is_time(old.lower()) and old.encode() not in visible
    }
