"""Holds stored requests for comparison, and reads the newest of them from a store."""

import asyncio
import hashlib
import json
import math
import sys
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

from proxy import limits
from proxy.decision.aliases import rules_of, shape_entry
from proxy.decision.controls import PROVIDER_KEYS
from proxy.decision.credentials import public_context
from proxy.decision.params import label_hidden_parts
from proxy.decision.rules.pointers import remove_values
from proxy.decision.rules.reading import RULE_LISTS
from proxy.decision.rules.shaping import ShapedRequest
from proxy.decision.signature import canonical
from proxy.dialects import DIALECTS
from proxy.dialects.jsontext import Json
from proxy.explain.differences import ABSENT, Difference, parse_exact
from proxy.util.offload import on_refusal_thread, with_short_rests
from proxy.util.rules import Rules
from storage.interfaces import EntryStore
from storage.records import Entry, Filter

SEPARATOR = b'"}'
"""Ends most messages and blocks in canonical JSON, and is rare in their text."""
MOST_PIECES = 5000
SEARCH_BYTES = 128 * limits.MIB
"""Of the params that one search goes through."""
KEPT_BYTES = 64 * limits.MIB
KEPT_S = 300.0
"""Text that another process deleted is never shown, and leaves this one's memory within this time."""
PAGE_ENTRIES = 128
PAGE_BYTES = 4 * limits.MIB
ENTRY_OVERHEAD_BYTES = 2000
PIECE_OVERHEAD_BYTES = 100
REFERENCE_BYTES = 8

T = TypeVar("T")


@dataclass(slots=True, eq=False)
class SplitParams:
    """Canonical params, cut after each message, so that a turn that many requests repeat is held once."""

    pieces: list[bytes]
    size: int
    memo: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, params: bytes) -> "SplitParams":
        return cls(params.split(SEPARATOR, MOST_PIECES), len(params))

    def joined(self) -> bytes:
        return SEPARATOR.join(self.pieces)


@dataclass(frozen=True, slots=True)
class KeptRequest:
    """An entry with its params. Rules are checked against the entry's answer, if that was read."""

    entry: Entry = field(compare=False)
    text: SplitParams

    @classmethod
    def of(cls, entry: Entry, params: bytes | None = None) -> "KeptRequest":
        return cls(entry, SplitParams.of(params or entry.params_text or b"{}"))

    @property
    def rules(self) -> Rules:
        return rules_of(self.entry)

    @property
    def takes_rules(self) -> bool:
        """Whether rules apply to it, which they do not where the caller chose the params."""
        return self.entry.labels.route in DIALECTS and "explicit" not in json.loads(self.entry.context)

    def memoise(self, work: Callable[..., T], *args: Hashable) -> T:
        """Return `work(self, *args)`, done once for as long as the text is held."""
        if (key := (work, *args)) not in self.text.memo:
            self.text.memo[key] = work(self, *args)
        result: T = self.text.memo[key]
        return result

    def params(self) -> Json:
        params: Json = json.loads(self.text.joined())
        return params

    def apply_rules(self, rules: Rules) -> ShapedRequest:
        return shape_entry(self.entry, self.params(), rules)

    def key(self, rules: Rules) -> Hashable:
        """Return what is equal for two requests whose params match under the rules."""
        return match_key(self.apply_rules(rules))

    def view(self, rules: Rules, shaped: ShapedRequest | None = None) -> Json:
        """Return the params to compare: less what is ignored, with labels for what else is hidden."""
        view: Json = parse_exact(self.text.joined())
        if rules:
            shaped = shaped or self.apply_rules(rules)
            view = remove_values(label_hidden_parts(view, shaped), dict(shaped.applied).get("ignore", ()))
        return view


def match_key(shaped: ShapedRequest) -> Hashable:
    return hashlib.sha256(shaped.signed).digest(), repr(shaped.applied)


def match_fields(entry: Entry) -> dict[str, Any]:
    """Return what must match besides the params, by names that are fit to show."""
    context = parse_exact(canonical(public_context(entry.context)))
    made = "X-Runic-Params" if context.pop("explicit", False) else "the body"
    headers = {f"header {name}": value for name, value in context.pop("headers", {}).items()}
    return {
        "session": entry.labels.session,
        "sample": b"%d" % entry.sample,
        **{name: value for name, value in context.items() if name not in RULE_LISTS},
        **headers,
        "params made from": made,
        "form": entry.form,
    }


def other_differences(stored: Entry, sent: Entry) -> list[Difference]:
    """List what differs besides the params. The one step of each is what differs, in words."""
    old, new, found = match_fields(stored), match_fields(sent), []
    for what in new | old:
        was, now = old.get(what, ABSENT), new.get(what, ABSENT)
        if was != now:
            if what == f"header {PROVIDER_KEYS}":  # Even a hash of credentials is not for showing.
                was, now = was if was is ABSENT else "(keys)", now if now is ABSENT else "(other keys)"
            found.append(Difference((what,), was, now))
    return found


@dataclass(slots=True)
class SearchExtent:
    """How far a search got."""

    searched: int = 0
    stopped_early: bool = False
    params_missing: bool = False

    def json(self) -> dict[str, Any]:
        return {
            "searched": self.searched,
            "stoppedEarly": self.stopped_early,
            "paramsMissing": self.params_missing,
        }


class _ParamsCache(dict[tuple[bytes, int], SplitParams | None]):
    """Params by their entry's key and position, with shared pieces held once. None if they were not kept."""

    def __init__(self) -> None:
        self.size = 0
        self._pieces: dict[bytes, bytes] = {}

    def add(self, page: list[Entry]) -> None:
        for entry in with_short_rests(page):
            if (name := (entry.key, entry.position)) not in self:
                self[name] = (
                    self._share_pieces(SplitParams.of(entry.params_text)) if entry.params_text else None
                )
                self.size += ENTRY_OVERHEAD_BYTES

    def _share_pieces(self, text: SplitParams) -> SplitParams:
        shared = list(map(self._pieces.setdefault, text.pieces, text.pieces))
        new = [piece for piece, own in zip(shared, text.pieces, strict=True) if piece is own]
        self.size += sum(map(len, new)) + PIECE_OVERHEAD_BYTES * len(new) + REFERENCE_BYTES * len(shared)
        return SplitParams(shared, text.size)


class RequestReader:
    """Reads the requests of a store's entries. It lists the entries anew each time, and caches their params.

    `unbounded` is for entries that are in memory anyway, as a cassette's are.
    """

    def __init__(self, entries: EntryStore, *, unbounded: bool = False) -> None:
        self.entries = entries
        self._unbounded = unbounded
        self._texts = _ParamsCache()
        self._reading = asyncio.Lock()
        self._expiry: asyncio.TimerHandle | None = None

    def forget(self) -> None:
        if self._expiry:
            self._expiry.cancel()
        self._texts, self._expiry = _ParamsCache(), None

    async def newest(
        self, where: Filter, *, before: int | None = None
    ) -> tuple[list[KeptRequest], SearchExtent]:
        """Return as many matching requests as the limits allow, newest first."""
        most, room = (
            (sys.maxsize - 1, math.inf) if self._unbounded else (limits.EXPLAIN_CANDIDATES, SEARCH_BYTES)
        )
        listed = await self.entries.scan(where, limit=most + 1, before=before)
        requests, extent, texts, page_entries = [], SearchExtent(), self._texts, 1
        try:
            for entry in listed[:most]:
                if room <= 0:
                    break
                if (name := (entry.key, entry.position)) not in texts:
                    page_entries = await self._read_page(texts, where, entry, page_entries)
                extent.searched += 1
                if text := texts.get(name):
                    requests.append(KeptRequest(entry, text))
                    room -= text.size
                else:
                    extent.params_missing |= name in texts
        finally:
            self._limit_memory()
        extent.stopped_early = extent.searched < len(listed)
        return requests, extent

    async def with_answers(self, requests: Iterable[KeptRequest]) -> dict[KeptRequest, KeptRequest]:
        """Map each request to the same with its stored answer, if it still has one."""
        wanted, found = {request.entry.position: request for request in requests}, {}
        positions = iter(wanted)
        while page := list(islice(positions, PAGE_ENTRIES)):
            for entry in await self.entries.scan(Filter(positions=page), limit=len(page), bodies=True):
                if (request := wanted[entry.position]).entry.key == entry.key:
                    found[request] = KeptRequest(entry, request.text)
        return found

    async def _read_page(self, texts: _ParamsCache, where: Filter, first: Entry, count: int) -> int:
        """Read a page unless another search just did, and size the next by its largest entry."""
        async with self._reading:
            if (first.key, first.position) in texts:
                return count
            page = await self.entries.scan(where, limit=count, before=first.position + 1, params_text=True)
            await on_refusal_thread(texts.add, page)
            largest = max((len(entry.params_text or b"") for entry in page), default=0)
            return min(4 * count, PAGE_ENTRIES, 1 + PAGE_BYTES // (1 + largest))

    def _limit_memory(self) -> None:
        if self._unbounded:
            return
        if self._texts.size > KEPT_BYTES:
            self.forget()
        elif self._expiry is None:
            self._expiry = asyncio.get_running_loop().call_later(KEPT_S, self.forget)
