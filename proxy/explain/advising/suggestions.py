"""The paths that alone kept misses from being hits."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from proxy.explain.advising.in_force import InForce
from proxy.explain.advising.tips import Option, Suggestion, ignoring
from proxy.explain.requests.outline import Outline, Paths, apart
from proxy.explain.requests.profile import profile_of
from proxy.explain.requests.request import Request
from proxy.util.pacing import paced
from storage.records import Entry

MOST_PATHS = 5
NEIGHBOURS = 8
"""How many earlier askings of its question each miss is compared with, to find paths worth trying."""
TRIED_SETS = 50


@dataclass(slots=True)
class _Miss:
    entry: Entry
    outline: Outline
    settled: bool
    """Counted already, or a refresh, which would have been a miss whatever was ignored."""


def _askings(oldest_first: Iterable[Request]) -> list[list[_Miss]]:
    """Of each question that was asked more than once."""
    alike: dict[tuple[object, ...], list[_Miss]] = defaultdict(list)
    for request in paced(oldest_first):
        if request.takes_rules:
            entry, outline = request.entry, profile_of(request).outline
            alike[request.setting, entry.context, outline.question].append(
                _Miss(entry, outline, entry.replaces)
            )
    return [group for group in alike.values() if len(group) > 1]


def _worth_trying(groups: list[list[_Miss]]) -> list[Paths]:
    """Smallest first, so that a miss is put down to no more paths than it takes."""
    seen: Counter[Paths] = Counter()
    for group, index in paced((each, n) for each in groups for n in range(1, len(each))):
        found = {
            apart(group[index].outline, other.outline) for other in group[max(0, index - NEIGHBOURS) : index]
        }
        few = {paths for paths in found if 0 < len(paths) <= MOST_PATHS}
        seen.update(sorted(few | {(path,) for paths in few for path in paths}))
    return sorted((paths for paths, _ in seen.most_common(TRIED_SETS)), key=len)


def _mended(groups: list[list[_Miss]], paths: Paths) -> Iterator[_Miss]:
    """The misses that an earlier entry would have answered, had these paths been ignored."""
    below = tuple(f"{path}/" for path in paths)
    earlier = set()
    for number, miss in paced((number, miss) for number, group in enumerate(groups) for miss in group):
        left = (
            number,
            frozenset(item for item in miss.outline.rest.items() if not f"{item[0]}/".startswith(below)),
        )
        if left in earlier:
            yield miss
        earlier.add(left)


def suggestions(oldest_first: Iterable[Request], in_force: InForce) -> list[Suggestion]:
    groups = _askings(oldest_first)
    found: dict[tuple[Option, ...], Suggestion] = {}
    for paths in _worth_trying(groups):
        ignores = list(map(ignoring, paths))
        for miss in _mended(groups, paths):
            if not miss.settled and (options := in_force.lacking(ignores, miss.entry)):
                found.setdefault(options, Suggestion(options)).missed.append(miss.entry)
            miss.settled = True
    return list(found.values())
