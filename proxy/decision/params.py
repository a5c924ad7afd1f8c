"""Makes a request's params, the part of its body that is signed."""

from typing import NamedTuple

from proxy.decision.matching import (
    ROUTING_FIELDS,
    ContextFields,
    HiddenValues,
    ShapedRequest,
    fields_given,
    shape_request,
)
from proxy.decision.rules.pointers import reached
from proxy.decision.signature import canonical
from proxy.dialects.jsontext import Json
from proxy.util.rules import Rules

_TRANSPORT_FIELDS = ("stream", "stream_options", "usage")
_CAN_BREAK_A_LIMIT = (dict, list, float)


class Recipe(NamedTuple):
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
            keeps_limit = all(reached(self.explicit, f"/{name}") == [value] for name, value in limits)
            return ShapedRequest(text, text, hidden=HiddenValues(hides_limit=not (limits and keeps_limit)))
        if self.rules:
            return shape_request(params, self.rules, self.folders, limit_fields)
        text = canonical(params)
        return ShapedRequest(text, text)

    def context_fields(self, body: Json) -> ContextFields:
        """Return what must match besides params that the caller gave."""
        return () if self.explicit is None else (("explicit", True), *fields_given(body, ROUTING_FIELDS))
