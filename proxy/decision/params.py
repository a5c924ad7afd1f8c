"""How a request's params are made from its body."""

from typing import NamedTuple

from proxy.decision.rules.pointers import reached, without
from proxy.decision.rules.shaping import Shape, shape_of
from proxy.decision.signature import canonical
from proxy.dialects.jsontext import Json
from proxy.limits import MAX_JSON_DEPTH
from proxy.util.rules import Rules

_TRANSPORT_FIELDS = ("stream", "stream_options", "usage")
_ROUTING_FIELDS = ("preset", "fallbacks")
_CAN_BREAK_A_LIMIT = (dict, list, float)
_ITEM_IDS = "/input/*/id"
_FIELDS_OF_A_REFERENCE = frozenset({"id", "type", "status"})

Made = tuple[tuple[str, object], ...]


class Params(NamedTuple):
    """The params of one request."""

    text: bytes
    """As canonical JSON."""
    signed: bytes
    """The same, with placeholders for what is masked or renamed."""
    made: Made
    """How they were made, for the entry's context: entries made in different ways never serve each other."""
    limit_in_signature: bool
    """If not, an answer cut short could be served to a caller who allowed more."""
    hidden_routing: Made = ()
    """The fields that choose a model and that the signature lacks, for the entry's context."""
    names: tuple[str, ...] = ()
    excess: str = ""
    """Why the masks and renames could not be applied, if they could not."""


class Recipe(NamedTuple):
    """A way to make params: the whole body, the body under some rules, or the caller's own."""

    explicit: Json | None = None
    rules: Rules = Rules()
    folders: tuple[str, ...] = ()
    """What `FOLDER` stands for among the renames."""

    def make(self, body: Json, limit_fields: tuple[str, ...]) -> Params:
        """Raises ValueError where `canonical` does, also for what is left out."""
        params = body.copy()
        for name in _TRANSPORT_FIELDS:
            if isinstance(value := params.pop(name, None), _CAN_BREAK_A_LIMIT):
                canonical([value])
        if self.explicit is not None:
            canonical(params)
            text = canonical(self.explicit)
            limits = _given(body, limit_fields)
            keeps_limit = bool(limits) and all(self.explicit.get(name) == value for name, value in limits)
            return Params(text, text, (("explicit", True),), keeps_limit, _given(body, _ROUTING_FIELDS))
        if self.rules:
            return self._under_rules(params, limit_fields)
        text = canonical(params)
        return Params(text, text, (), True)

    def _under_rules(self, whole: Json, limit_fields: tuple[str, ...]) -> Params:
        rules = self.rules
        params = without(whole, rules.ignore)
        idle = {pointer for pointer in rules.preset_ignore if not reached(params, pointer)}
        ignored = tuple(sorted({*rules.ignore, *(set(rules.preset_ignore) - idle)}))
        params = _without_preset_ignores(params, set(ignored) - set(rules.ignore))
        for pointer in ignored:
            if values := reached(whole, pointer):
                canonical(values, max(0, MAX_JSON_DEPTH + 1 - pointer.count("/")))
        shape = shape_of(params, rules, self.folders)

        def hidden(fields: Made) -> Made:
            return tuple(field for field in fields if not _is_signed(*field, params, shape))

        if limits := _given(whole, limit_fields):
            keeps_limit = not hidden(limits)
        else:
            keeps_limit = not any(reached(dict.fromkeys(limit_fields), pointer) for pointer in ignored)
        made = (("ignore", ignored), ("mask", shape.masks), ("rename", shape.renames))
        return Params(
            shape.text,
            shape.signed,
            tuple(pair for pair in made if pair[1]),
            keeps_limit,
            hidden(_given(whole, _ROUTING_FIELDS)),
            shape.names,
            shape.excess,
        )


def _without_preset_ignores(params: Json, pointers: set[str]) -> Json:
    """An item that refers to an earlier one keeps its id, which is all that it says."""
    rest: Json = without(params, pointers)
    items, left = params.get("input"), rest.get("input")
    if _ITEM_IDS in pointers and isinstance(items, list) and isinstance(left, list):
        rest["input"] = [
            item if _is_reference(item) else less for item, less in zip(items, left, strict=True)
        ]
    return rest


def _is_reference(item: object) -> bool:
    return isinstance(item, dict) and not any(item[key] for key in item.keys() - _FIELDS_OF_A_REFERENCE)


def _given(body: Json, fields: tuple[str, ...]) -> Made:
    return tuple((name, body[name]) for name in fields if body.get(name) is not None)


def _is_signed(name: str, value: object, params: Json, shape: Shape) -> bool:
    """Whether the signature holds this field. A mask or a rename may have hidden any but a number."""
    return params.get(name) == value and (isinstance(value, int | float) or shape.signed == shape.text)
