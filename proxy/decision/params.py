"""How a request's params are made from its body."""

from typing import NamedTuple

from proxy.decision.pointers import without
from proxy.decision.signature import canonical
from proxy.dialects.jsontext import Json

_TRANSPORT_FIELDS = ("stream", "stream_options", "usage")
_CAN_BREAK_A_LIMIT = (dict, list, float)

Made = tuple[tuple[str, object], ...]


class Params(NamedTuple):
    """The params of one request."""

    text: bytes
    """As canonical JSON."""
    made: Made
    """How they were made, for the entry's context: entries made in different ways never serve each other."""
    limit_in_signature: bool
    """If not, an answer cut short could be served to a caller who allowed more."""


class Recipe(NamedTuple):
    """A way to make params: the whole body, the body less some pointers, or the caller's own."""

    explicit: Json | None = None
    ignore: tuple[str, ...] = ()

    def make(self, body: Json, limit_fields: tuple[str, ...]) -> Params:
        """Raises ValueError where `canonical` does, also for what is left out."""
        params = body.copy()
        for name in _TRANSPORT_FIELDS:
            if isinstance(value := params.pop(name, None), _CAN_BREAK_A_LIMIT):
                canonical([value])
        whole = canonical(params)
        made: tuple[str, object]
        if self.explicit is not None:
            params, made = self.explicit, ("explicit", True)
        elif self.ignore:
            params, made = without(params, self.ignore), ("ignore", self.ignore)
        else:
            return Params(whole, (), True)
        return Params(canonical(params), (made,), self._keeps_limit(body, params, limit_fields))

    def _keeps_limit(self, body: Json, params: Json, limit_fields: tuple[str, ...]) -> bool:
        if limits := [name for name in limit_fields if body.get(name) is not None]:
            return all(params.get(name) == body[name] for name in limits)
        possible = dict.fromkeys(limit_fields)
        return self.explicit is None and without(possible, self.ignore) == possible
