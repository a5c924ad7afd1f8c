"""Applies masks and renames to params, putting a placeholder in place of each hidden part.

The result is signed, so how a placeholder is written is part of the stored format.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any

from msgspec import Struct

from proxy.decision.matching import HiddenValues
from proxy.decision.rules.blocks import HiddenSpan, Hole, SearchedBlock, search_blocks
from proxy.decision.rules.finder import ExcessError, SearchBudget
from proxy.decision.rules.naming import Names
from proxy.decision.rules.strings import Block, Steps, join_fields, one_block, split_params
from proxy.decision.signature import canonical
from proxy.dialects.jsontext import Json
from proxy.util.rules import FOLDER, Rules

ContextFields = tuple[tuple[str, Any], ...]
"""Names and values that must match besides the params."""

MAX_MATCHES = 200_000
MAX_NAMES = 5000
"""A request past either is refused."""

_PLACEHOLDER = b"\0%b\0"
"""JSON writes this byte only as an escape, so no literal text can equal a placeholder."""


class ShapedRequest(Struct, frozen=True):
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


def mask_params(params: Json, kept: Json, rules: Rules, folders: Sequence[str]) -> ShapedRequest:
    """Mask and rename in `kept`, the params less what is ignored. Raises ValueError as `canonical` does."""
    excess = ""
    if rules.mask or rules.rename:
        try:
            return _with_placeholders(params, kept, *_search_params(kept, rules, folders))
        except ExcessError as error:
            excess = str(error)
    signed = canonical(kept)
    return ShapedRequest(signed if kept is params else canonical(params), signed, excess=excess)


def _search_params(params: Json, rules: Rules, folders: Sequence[str]) -> tuple[list[SearchedBlock], Names]:
    """Search in blocks. Keys are walked as texts too, but only in the rare case that a name is in one."""

    def search(blocks: Iterable[Block], *, with_keys: bool) -> tuple[list[SearchedBlock], Names]:
        searched = search_blocks(blocks, rules, MAX_MATCHES, with_keys=with_keys)
        found = [block.names for block in searched]
        return searched, Names(found, folders if FOLDER in rules.rename else (), MAX_NAMES)

    blocks, names = search(split_params(params), with_keys=False)
    with_keys = names.occur_in(set(params).union(*[block.strings.keys for block in blocks]))
    # Top-level keys lie between the blocks. And which of a word's two groups is found first, and so is
    # signed, must not depend on where blocks end.
    if names.groups_differ or (with_keys and names.occur_in(params)):
        return search(one_block(params), with_keys=with_keys)
    return search(split_params(params), with_keys=True) if with_keys else (blocks, names)


def _write_placeholders(holes: Iterable[Hole], masks: Sequence[str]) -> Iterator[tuple[Hole, bytes]]:
    """Number the names by their first use, and the masks by their place in `masks`."""
    numbers = count()
    for hole in holes:
        if isinstance(hole, str):
            yield hole, _PLACEHOLDER % (b"n%d" % next(numbers))
        else:
            yield hole, _PLACEHOLDER % (b"m" + b",".join(b"%d" % masks.index(mask) for mask in hole))


def _with_placeholders(params: Json, kept: Json, blocks: list[SearchedBlock], names: Names) -> ShapedRequest:
    templates, budget = [], SearchBudget(MAX_MATCHES)
    for block in blocks:
        templates.append(template := block.template(names))
        budget.count_found(template.occurrences)
    holes = dict.fromkeys([hole for template in templates for hole in template.holes])
    located = [hole for hole in holes if isinstance(hole, str)]
    masks = tuple(sorted({mask for hole in holes if isinstance(hole, tuple) for mask in hole}))
    placeholders = dict(_write_placeholders(holes, masks))

    literal: dict[str | None, list[bytearray]] = defaultdict(list)
    filled: dict[str | None, list[bytes | bytearray]] = defaultdict(list)
    for block, template in zip(blocks, templates, strict=True):
        field = block.strings.field
        if kept is params or (field is not None and kept[field] is params[field]):
            literal[field].append(block.strings.json)
        for piece, hole in zip(template.pieces, template.holes, strict=False):
            filled[field] += (piece, placeholders[hole])
        filled[field].append(template.pieces[-1])
    text = join_fields(params, literal)
    signed = text if kept is params and not holes else join_fields(kept, filled)
    if not holes:
        return ShapedRequest(text, signed)
    ordered = (*located, *names.nested(located))
    # An answer may hold a name that occurs nowhere by itself, so both requests must have as many.
    if len(ordered) > len(located):
        signed += _PLACEHOLDER % (b"%d" % len(ordered))

    def list_spans() -> list[tuple[Steps, list[HiddenSpan]]]:
        by_name = {name: tuple(sorted(rules)) for name, rules in names.rules.items()}
        return [
            (block.strings.steps(n), [span._replace(rules=span.rules or by_name[span.name]) for span in own])
            for block, template in zip(blocks, templates, strict=True)
            for n, own in template.spans.items()
            if n not in block.strings.key_indices
        ]

    renames = tuple(sorted({rule for name in ordered for rule in names.rules[name]}))
    applied = tuple(pair for pair in (("mask", masks), ("rename", renames)) if pair[1])
    masked = tuple([each for template in templates for each in template.masked])
    return ShapedRequest(text, signed, applied, HiddenValues(masked, ordered), list_spans)
