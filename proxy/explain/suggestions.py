"""The paths that alone kept misses from being hits."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from proxy.dialects import DIALECTS
from proxy.explain.outline import outline
from proxy.explain.search import Extent, aside, paced, search, turn
from proxy.explain.values import parse
from proxy.util.units import usd
from storage.interfaces import Cache
from storage.records import Entry, Filter, Usage

MOST_PATHS = 5
NEIGHBOURS = 8
"""How many earlier askings of its question each miss is compared with, to find paths worth trying."""
TRIED_SETS = 50
LISTED_SUGGESTIONS = 20

Paths = tuple[str, ...]


class Suggestion(NamedTuple):
    paths: Paths
    misses: int
    tokens: int
    cost_nano_usd: int

    @property
    def flag(self) -> str:
        return " ".join(f"--ignore {shlex.quote(path)}" for path in self.paths)


class Advice(NamedTuple):
    suggestions: list[Suggestion]
    extent: Extent

    def json(self) -> dict[str, Any]:
        suggestions = [
            {
                "paths": s.paths,
                "misses": s.misses,
                "tokensSpent": s.tokens,
                "costUsd": usd(s.cost_nano_usd),
                "flag": s.flag,
            }
            for s in self.suggestions
        ]
        return {"suggestions": suggestions, **self.extent.json()}


@dataclass(slots=True)
class _Miss:
    rest: dict[str, bytes]
    usage: Usage
    settled: bool
    """Counted already, or a refresh, which would have been a miss whatever was ignored."""


def _apart(one: _Miss, two: _Miss) -> Paths:
    pointers = {pointer for pointer, _ in one.rest.items() ^ two.rest.items()}
    return tuple(sorted(pointer for pointer in pointers if pointer.rpartition("/")[0] not in pointers))


def _worth_trying(groups: list[list[_Miss]]) -> list[Paths]:
    """Smallest first, so that a miss is put down to no more paths than it takes."""
    seen: Counter[Paths] = Counter()
    for group, index in paced((each, n) for each in groups for n in range(1, len(each))):
        found = {_apart(group[index], other) for other in group[max(0, index - NEIGHBOURS) : index]}
        few = {paths for paths in found if 0 < len(paths) <= MOST_PATHS}
        seen.update(sorted(few | {(path,) for paths in few for path in paths}))
    return sorted((paths for paths, _ in seen.most_common(TRIED_SETS)), key=len)


def _mended(groups: list[list[_Miss]], paths: Paths) -> Iterator[_Miss]:
    """The misses that an earlier entry would have answered, had these paths been ignored."""
    below = tuple(f"{path}/" for path in paths)
    earlier = set()
    for number, miss in paced((number, miss) for number, group in enumerate(groups) for miss in group):
        left = number, frozenset(item for item in miss.rest.items() if not f"{item[0]}/".startswith(below))
        if left in earlier:
            yield miss
        earlier.add(left)


def _suggestions(groups: list[list[_Miss]]) -> list[Suggestion]:
    suggestions = []
    for paths in _worth_trying(groups):
        misses = [miss for miss in _mended(groups, paths) if not miss.settled]
        for miss in misses:
            miss.settled = True
        if misses:
            tokens, cost = sum(m.usage.tokens for m in misses), sum(m.usage.cost_nano_usd for m in misses)
            suggestions.append(Suggestion(paths, len(misses), tokens, cost))
    suggestions.sort(key=lambda s: (-s.cost_nano_usd, -s.tokens, -s.misses, s.paths))
    return suggestions[:LISTED_SUGGESTIONS]


async def suggest(cache: Cache, where: Filter) -> Advice:
    alike: dict[tuple[object, ...], list[_Miss]] = defaultdict(list)

    def look(entry: Entry, params: Any) -> None:
        labels = entry.labels
        dialect = DIALECTS.get(labels.route)
        if dialect is None or parse(entry.context).get("explicit"):
            return  # The caller chose these params, and `--ignore` does not reach them.
        # With its token limit ignored, an answer that was cut short would not have been stored.
        question, rest = outline(params, dialect.limit_fields)
        key = (labels.scope, labels.intent, labels.session, entry.sample, entry.context, entry.form, question)
        alike[key].append(_Miss(rest, entry.usage, settled=entry.replaces))

    async with turn(cache):
        extent = await search(cache, where, look)
        oldest_first = [group[::-1] for group in alike.values() if len(group) > 1]
        return Advice(await aside(_suggestions, oldest_first), extent)
