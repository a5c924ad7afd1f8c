"""Goes through the stored entries in short steps, off the event loop. There is no index, so none to erase."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any, NamedTuple

from proxy.limits import MIB
from proxy.reports.paging import Stride, heavy_pages
from proxy.reports.phrase import Phrase, Side
from proxy.reports.preview import preview
from proxy.util.pacing import browsing, paced
from storage.interfaces import Cache
from storage.records import Entry, Filter

PATIENCE_S = 0.6
"""How long one page of a search goes on before it gives what it has."""
LEAST_RECORDS = 1000
LEAST_BYTES = 2 * MIB
"""However busy the machine is, a page gets through one of these two amounts."""


@dataclass(slots=True)
class Effort:
    """What one page of a search has done, and whether it gave up."""

    patience_s: float | None = PATIENCE_S
    """None goes on to the end."""
    searched: int = 0
    read_bytes: int = 0
    stopped_early: bool = False
    stride: Stride = field(default_factory=Stride)
    _began: float = field(default_factory=perf_counter)

    def gives_up(self) -> bool:
        self.stopped_early = (
            self.patience_s is not None
            and perf_counter() - self._began > self.patience_s
            and (self.searched >= LEAST_RECORDS or self.read_bytes >= LEAST_BYTES)
        )
        return self.stopped_early

    def json(self) -> dict[str, Any]:
        return {"searched": self.searched, "stoppedEarly": self.stopped_early}


class Found(NamedTuple):
    """An entry that holds the phrase, without its params and body. With no phrase, any entry."""

    entry: Entry
    preview: str | None
    in_prompt: bool


def _found(page: list[Entry], phrase: Phrase | None) -> list[Found]:
    return [
        Found(replace(entry, body=b"", params_text=None), preview(entry), in_prompt)
        for entry in paced(page)
        if (in_prompt := phrase is None or bool(phrase.find(entry, Side.PROMPT)))
        or (phrase and phrase.find(entry, Side.ANSWER))
    ]


async def steps(
    cache: Cache,
    where: Filter,
    phrase: Phrase | None,
    effort: Effort,
    *,
    most: int | None = None,
    before: int | None = None,
) -> AsyncIterator[tuple[list[Entry], list[Found]]]:
    """A few entries at a time, newest first, and what was found among them."""
    pages = heavy_pages(
        cache, where, most=most, before=before, bodies=phrase is not None, params=True, stride=effort.stride
    )
    async for page in pages:
        effort.read_bytes += sum(entry.size for entry in page)
        yield page, await browsing(_found, page, phrase)


async def find_entries(
    cache: Cache, where: Filter, phrase: Phrase | None, effort: Effort, *, limit: int, after: int | None
) -> tuple[list[Found], int | None]:
    """One page, and the position to go on from if there may be more."""
    found: list[Found] = []
    most = None if phrase else limit + 1
    async for page, some in steps(cache, where, phrase, effort, most=most, before=after):
        found += some
        effort.searched, after = effort.searched + len(page), page[-1].position
        if len(found) > limit:
            return found[:limit], found[limit - 1].entry.position
        if phrase and effort.gives_up():
            return found, after
    return found, None


async def positions_holding(cache: Cache, where: Filter, phrase: Phrase) -> list[int]:
    """Of every entry that holds the phrase, however long that takes."""
    return [one.entry.position async for _, some in steps(cache, where, phrase, Effort()) for one in some]
