"""Makes a request's params, the part of its body that is signed, and puts them under the rules.

Two requests are equal under the rules if their `signed` and `applied` are equal.
"""

import copy
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from proxy.decision.matching import HiddenValues
from proxy.decision.rules.pointers import find_values, remove_values
from proxy.decision.rules.shaping import ContextFields, ShapedRequest, mask_params
from proxy.decision.signature import canonical
from proxy.dialects.jsontext import Json
from proxy.dialects.names import MIN_NAME_LENGTH
from proxy.dialects.renaming.documents import Edit, apply_edits
from proxy.util.rules import Rules

ROUTING_FIELDS = ("preset", "fallbacks")
"""They choose a model, so they count even where the params leave them out."""
_ITEM_IDS = "/input/*/id"
_FIELDS_OF_A_REFERENCE = frozenset({"id", "type", "status"})
_MAX_IGNORED_CHARS = 200
"""A longer string of an ignored field is not looked for in the answer."""
_TRANSPORT_FIELDS = ("stream", "stream_options", "usage")
_CAN_BREAK_A_LIMIT = (dict, list, float)


class Recipe(Struct, frozen=True):
    """A way to make params: from the whole body, under some rules or none, or as the caller gives them."""

    explicit: Json | None = None
    rules: Rules = Rules()
    folders: tuple[str, ...] = ()
    """What `${cwd}` stands for among the renames."""

    def make(self, body: Json, limit_fields: tuple[str, ...]) -> ShapedRequest:
        """Make the params of a body. Raises ValueError where `canonical` does, also for what is left out."""
        params = body.copy()
        for name in _TRANSPORT_FIELDS:
            if isinstance(value := params.pop(name, None), _CAN_BREAK_A_LIMIT):
                canonical([value])
        if self.explicit is not None:
            canonical(params)
            text, limits = canonical(self.explicit), fields_given(body, limit_fields)
            keeps_limit = all(find_values(self.explicit, f"/{name}") == [value] for name, value in limits)
            return ShapedRequest(text, text, hidden=HiddenValues(hides_limit=not (limits and keeps_limit)))
        if self.rules:
            return shape_request(params, self.rules, self.folders, limit_fields)
        text = canonical(params)
        return ShapedRequest(text, text)

    def context_fields(self, body: Json) -> ContextFields:
        """Return what must match besides params that the caller gave."""
        return () if self.explicit is None else (("explicit", True), *fields_given(body, ROUTING_FIELDS))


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
    kept = remove_values(params, rules.ignore)
    by_presets = {each for each in rules.preset_ignore if each in already_ignored or find_values(kept, each)}
    ignored = tuple(sorted({*rules.ignore, *by_presets}))
    kept = _without_preset_ignores(kept, by_presets - set(rules.ignore))
    masked = mask_params(params, kept, rules, folders)
    if not (ignored or masked.applied):
        return masked

    def hidden_of(fields: ContextFields) -> ContextFields:
        """Pick the fields that are not signed. A mask or a rename may have hidden any but a number."""
        return tuple(
            (name, value)
            for name, value in fields
            if find_values(kept, f"/{name}") != [value]
            or (masked.applied and not isinstance(value, int | float))
        )

    if limits := fields_given(params, limit_fields):
        hides_limit = bool(hidden_of(limits))
    else:
        hides_limit = any(_overlap(pointer, name) for pointer in ignored for name in limit_fields)
    ignore = (("ignore", ignored),) if ignored else ()
    strings = tuple(_strings_in([find_values(params, pointer) for pointer in ignored]))
    return replace(
        masked,
        applied=(*ignore, *masked.applied, *hidden_of(fields_given(params, ROUTING_FIELDS))),
        hidden=replace(masked.hidden, ignored=strings, visible=masked.signed, hides_limit=hides_limit),
    )


def fields_given(params: Json, names: Sequence[str]) -> ContextFields:
    """Return those of the fields that have a value. A name with a slash leads into an object."""
    return tuple(
        (name, value) for name in names for value in find_values(params, f"/{name}") if value is not None
    )


def _overlap(pointer: str, name: str) -> bool:
    """Tell whether a pointer leads to a field, to one that holds it, or into it."""
    return all(step in ("*", key) for step, key in zip(pointer.split("/")[1:], name.split("/"), strict=False))


def _without_preset_ignores(params: Json, pointers: set[str]) -> Json:
    """Remove these fields, but keep the id of an item that only refers to an earlier one."""
    rest: Json = remove_values(params, pointers)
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


def label_hidden_parts(params: Json, shaped: ShapedRequest) -> Json:
    """Copy the params with a label in place of each masked or renamed part, for showing and comparing."""
    names = {name: f"‹name {n}›" for n, name in enumerate(shaped.hidden.names, 1)}
    shown = copy.deepcopy(params)
    for (*steps, last), spans in shaped.spans():
        container: Any = shown
        for step in steps:
            container = container[step]
        labels = [Edit(span.start, span.end, names.get(span.name, "‹masked›")) for span in spans]
        container[last] = apply_edits(container[last], labels)
    return shown
