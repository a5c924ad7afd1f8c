"""Applies masks and renames to params, putting a placeholder in place of each hidden part.

The result is signed, so how a placeholder is written is part of the stored format.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from proxy.decision.rules.blocks import HiddenSpan, Hole, SearchedBlock, Template, search_blocks
from proxy.decision.rules.finder import ExcessError, SearchBudget
from proxy.decision.rules.naming import Names
from proxy.decision.rules.strings import Block, Steps, one_block, split_params
from proxy.decision.signature import canonical
from proxy.dialects.jsontext import Json
from proxy.util.rules import FOLDER, Rules

MAX_MATCHES = 200_000
MAX_NAMES = 5000
"""A request past either is refused."""

_PLACEHOLDER = b"\0%b\0"
"""JSON writes this byte only as an escape, so no literal text can equal a placeholder."""


class MaskedParams(NamedTuple):
    """What masks and renames made of some params."""

    text: bytes
    """The params as canonical JSON."""
    signed: bytes
    """The same, with placeholders."""
    masks: tuple[str, ...] = ()
    """Those that changed anything."""
    renames: tuple[str, ...] = ()
    masked: tuple[str, ...] = ()
    """The masked texts in order, so those of two requests with the same placeholders pair up."""
    names: tuple[str, ...] = ()
    """In order of first use, so they pair up too."""
    spans: Callable[[], list[tuple[Steps, list[HiddenSpan]]]] = list
    """Lists each string that has hidden parts. Serving a request never needs that."""
    excess: str = ""
    """Why the rules could not be applied, if they could not. Nothing is then masked or renamed."""


def mask_params(params: Json, rules: Rules, folders: Sequence[str]) -> MaskedParams:
    """Apply the masks and renames. Raises ValueError where `canonical` does."""
    excess = ""
    if rules.mask or rules.rename:
        try:
            return _with_placeholders(*_search_params(params, rules, folders))
        except ExcessError as error:
            excess = str(error)
    text = canonical(params)
    return MaskedParams(text, text, excess=excess)


def _search_params(params: Json, rules: Rules, folders: Sequence[str]) -> tuple[list[SearchedBlock], Names]:
    def search(blocks: Iterable[Block], *, with_keys: bool) -> tuple[list[SearchedBlock], Names]:
        searched = search_blocks(blocks, rules, MAX_MATCHES, with_keys=with_keys)
        found = [block.names for block in searched]
        return searched, Names(found, folders if FOLDER in rules.rename else (), MAX_NAMES)

    blocks, names = search(split_params(params), with_keys=False)
    with_keys = names.occur_in(set(params).union(*[block.strings.keys for block in blocks]))
    # No block holds the fields' names, and the order of a search of the whole decides between two groups.
    if names.groups_differ or (with_keys and names.occur_in(params)):
        return search(one_block(params), with_keys=with_keys)
    return search(split_params(params), with_keys=True) if with_keys else (blocks, names)


def _with_placeholders(blocks: list[SearchedBlock], names: Names) -> MaskedParams:
    templates: list[Template] = []
    budget = SearchBudget(MAX_MATCHES)
    for block in blocks:
        templates.append(block.template(names))
        budget.count_found(templates[-1].occurrences)
    text = b"".join([block.strings.json for block in blocks])
    if not (holes := dict.fromkeys(chain.from_iterable([template.holes for template in templates]))):
        return MaskedParams(text, text)

    located = [hole for hole in holes if isinstance(hole, str)]
    mask_sets = [hole for hole in holes if isinstance(hole, tuple)]
    masks, ordered = tuple(sorted(set().union(*mask_sets))), (*located, *names.nested(located))
    placeholders: dict[Hole, bytes] = {name: _PLACEHOLDER % (b"n%d" % n) for n, name in enumerate(located)}
    for some in mask_sets:
        placeholders[some] = _PLACEHOLDER % (b"m" + b",".join([b"%d" % masks.index(mask) for mask in some]))
    signed = [
        part if isinstance(part, bytes) else placeholders[part]
        for template in templates
        for part in template.parts
    ]
    # An answer may hold a name that occurs nowhere by itself, so both requests must have as many.
    if len(ordered) > len(located):
        signed.append(_PLACEHOLDER % (b"%d" % len(ordered)))

    def list_spans() -> list[tuple[Steps, list[HiddenSpan]]]:
        by_name = {name: tuple(sorted(rules)) for name, rules in names.rules.items()}
        return [
            (block.strings.steps(n), [span._replace(rules=span.rules or by_name[span.name]) for span in own])
            for block, template in zip(blocks, templates, strict=True)
            for n, own in template.spans.items()
            if n not in block.strings.key_indices
        ]

    renames = tuple(sorted({rule for name in ordered for rule in names.rules[name]}))
    masked = tuple(chain.from_iterable([template.masked for template in templates]))
    return MaskedParams(text, b"".join(signed), masks, renames, masked, ordered, list_spans)
