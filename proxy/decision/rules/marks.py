"""What the rules made of a stored request, worked out again from its params, context and names."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from proxy.decision.rules.pointers import pointer_to
from proxy.decision.rules.reading import rules_from_json
from proxy.decision.rules.shaping import MaskedParams, mask_params
from proxy.dialects.jsontext import Json
from proxy.util.rules import Rules


class Mark(NamedTuple):
    """A masked or renamed part of the string at a pointer. Offsets count code points."""

    pointer: str
    start: int
    end: int
    kind: Literal["mask", "rename"]
    pattern: str


def rules_in(context: Json) -> Rules:
    """The rules that shaped an entry. Raises ValueError if they are not well formed."""
    return rules_from_json({kind: context[kind] for kind in ("ignore", "mask", "rename") if kind in context})


def marks(params: Json, context: Json, names: Sequence[str] = ()) -> list[Mark]:
    """In order. Where several rules cover a part, it is marked with one of them."""
    # The folder that the request came from is known only as one of its names.
    shape = mask_params(params, rules_in(context), folders=names)
    return [
        Mark(pointer_to(place), gap.start, gap.end, "rename", min(shape.found_by[gap.name]))
        if gap.name
        else Mark(pointer_to(place), gap.start, gap.end, "mask", gap.masks[0])
        for place, gaps in shape.spans()
        for gap in gaps
        if gap.start < gap.end
    ]


def put_labels(params: Json, shape: MaskedParams) -> None:
    """For showing and comparing: writes labels over what the rules hid in the params that have this shape."""
    numbers = {name: n for n, name in enumerate(shape.names, 1)}
    for (*steps, last), gaps in shape.spans():
        container: Any = params
        for step in steps:
            container = container[step]
        text, done = container[last], 0
        parts: list[str] = []
        for gap in gaps:
            parts += (text[done : gap.start], f"‹name {numbers[gap.name]}›" if gap.name else "‹masked›")
            done = gap.end
        container[last] = "".join((*parts, text[done:]))
