"""Applies masks and renames to params, putting a placeholder in place of each hidden part.

The result is signed, so how a placeholder is written is part of the stored format.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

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


def _with_placeholders(params: Json, kept: Json, blocks: list[SearchedBlock], names: Names) -> ShapedRequest:
    templates, budget = [], SearchBudget(MAX_MATCHES)
    for block in blocks:
        templates.append(template := block.template(names))
        budget.count_found(template.occurrences)
    holes = dict.fromkeys([hole for template in templates for hole in template.holes])
    located = [hole for hole in holes if isinstance(hole, str)]
    mask_sets = [hole for hole in holes if isinstance(hole, tuple)]
    masks = tuple(sorted(set().union(*mask_sets)))
    placeholders: dict[Hole, bytes] = {name: _PLACEHOLDER % (b"n%d" % n) for n, name in enumerate(located)}
    for some in mask_sets:
        placeholders[some] = _PLACEHOLDER % (b"m" + b",".join([b"%d" % masks.index(mask) for mask in some]))

    literal: dict[str | None, list[bytearray]] = defaultdict(list)
    filled: dict[str | None, list[bytes]] = defaultdict(list)
    for block, template in zip(blocks, templates, strict=True):
        field = block.strings.field
        if kept is params or (field is not None and kept[field] is params[field]):
            literal[field].append(block.strings.json)
        filled[field] += [part if isinstance(part, bytes) else placeholders[part] for part in template.parts]
    text, signed = join_fields(params, literal), join_fields(kept, filled)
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
