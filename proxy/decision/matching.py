"""Decides whether the answer to one request may serve another that equals it under the rules.

The cache, cassettes and advice all ask `adapt_answer`, with what the rules hid of each request.
"""

import hashlib
import json
import re
from collections import Counter

from msgspec import Struct
from msgspec.structs import astuple, replace

from proxy.dialects import Dialect
from proxy.dialects.reader import BodyFormat, format_of
from proxy.dialects.renaming.answer import Changes, rewrite_answer
from proxy.dialects.renaming.documents import UnsafeAnswerError
from proxy.dialects.renaming.quotes import is_time

__all__ = ["UnsafeAnswerError"]

_STRING_OVERHEAD_BYTES = 60
_ID = re.compile(r"(?=.*[a-zA-Z])(?=.*\d.*[a-zA-Z].*\d)[\w-]{8,}")


class HiddenValues(Struct, frozen=True):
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
        return json.dumps(astuple(self)[:5], separators=(",", ":"))

    @classmethod
    def parse(cls, text: str) -> "HiddenValues":
        masked, names, ignored, digest, repeated, *_ = json.loads(text)
        return cls(tuple(masked), tuple(names), tuple(ignored), digest, repeated)

    def without_prompt_text(self, dialect: Dialect, body: bytes, content_type: str) -> "HiddenValues":
        """Keep only the names, and enough about the rest to check this answer later."""
        all_changed = replace(self, masked=("",) * len(self.masked), ignored=())
        try:
            adapt_answer(dialect, body, content_type, self, all_changed)
        except UnsafeAnswerError:
            return HiddenValues(names=self.names, digest=_digest(self), repeated=True)
        return HiddenValues(names=self.names, digest=_digest(self))


def _digest(hidden: HiddenValues) -> str:
    return hashlib.sha256(json.dumps((hidden.masked, hidden.ignored)).encode()).hexdigest()[:32]


class AdaptedAnswer(Struct, frozen=True):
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
) -> AdaptedAnswer:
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
        return AdaptedAnswer(body, masked=differs)
    if dialect.media:
        if renamed or masked:
            raise UnsafeAnswerError("a picture may show the text that has changed, and a voice say it")
        return AdaptedAnswer(body)
    ids = _masked_ids(list(pairs), names, new.visible)
    changes = Changes(
        names | ids, [pair for pair in masked if pair[0] not in ids], ignored, new.visible, new.hides_limit
    )
    streamed = format_of(body, content_type) is BodyFormat.STREAM
    try:
        body = rewrite_answer(body, changes, dialect.places, streamed=streamed)
    except RecursionError:
        raise UnsafeAnswerError("the answer is nested too deeply to be checked") from None
    changed = {old for old, now in (*masked, *names.items()) if old != now}
    every = (*zip(stored.masked, new.masked, strict=False), *names.items())
    differing = [pair for pair in every if pair[0] in changed]
    return AdaptedAnswer(body, renamed, differs, json.dumps(differing) if differing else "")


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
