"""From a request's body and controls to the decision that it asks for."""

import hashlib
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from proxy.decision.controls import PROVIDER_KEYS, Controls
from proxy.decision.parsing import JsonObject, parse_object, refusing_bad_json
from proxy.decision.pointers import without
from proxy.decision.scope import Caller
from proxy.decision.signature import canonical, sign
from proxy.dialects import Asked, Dialect
from proxy.limits import MAX_NAME_BYTES
from storage.records import Entry, Labels, entry_key

PLAIN = "plain"
STREAM = "stream"
_TRANSPORT_FIELDS = ("stream", "stream_options", "usage")
_CAN_BREAK_A_LIMIT = (dict, list, float)
_ORDINARY_FORMS = (PLAIN, STREAM, 'stream{"include_usage":true}', 'stream{"include_usage":false}')


class Reason(StrEnum):
    """Why a request was not a hit."""

    NEW = "new"
    REFRESH = "refresh"
    TOO_OLD = "too-old"
    OFF = "off"
    NO_INTENT = "no-intent"
    SIDE_EFFECTS = "side-effects"

    @property
    def bypasses(self) -> bool:
        return self in (Reason.OFF, Reason.NO_INTENT, Reason.SIDE_EFFECTS)

    @property
    def result(self) -> str:
        """What the header, the log and the metrics call such a request."""
        return "bypass" if self.bypasses else "miss"


class Target(NamedTuple):
    """Where a request is going."""

    upstream: str | None
    """None for portable entries, which serve any upstream and depend on no credential."""
    dialect: Dialect
    query: str


class Decision(NamedTuple):
    """All that the relay needs of a body, small enough to remember for the next identical one."""

    labels: Labels
    signature: str
    sample: int
    context: str
    key: bytes
    form: str
    asked: Asked
    limit_in_signature: bool

    def with_sample(self, sample: int) -> "Decision":
        key = entry_key(self.labels.scope, self.signature, self.labels.session, sample, self.context)
        return self._replace(sample=sample, key=key)

    def unanswered(self, packed_params: bytes | None, now_ms: int) -> Entry:
        """The entry that it would make, less an answer."""
        return Entry(
            self.labels,
            self.signature,
            self.sample,
            self.context,
            self.form,
            "",
            b"",
            now_ms,
            params=packed_params,
        )


def converts(stored_form: str, wanted_form: str) -> bool:
    """Whether one form may stand for the other. Unknown stream options could change what is sent."""
    forms = (stored_form, wanted_form)
    return forms.count(PLAIN) == 1 and all(form in _ORDINARY_FORMS for form in forms)


def decide(raw_body: bytes, target: Target, controls: Controls, caller: Caller) -> tuple[Decision, bytes]:
    """The decision, and its params as canonical JSON."""
    dialect = target.dialect
    with refusing_bad_json("The request body"):
        body = parse_object(raw_body)
        params = body.copy()
        for name in _TRANSPORT_FIELDS:
            if isinstance(value := params.pop(name, None), _CAN_BREAK_A_LIMIT):
                canonical([value])  # The limits hold for what is left out too.
        if controls.params is not None or controls.ignore:
            canonical(params)
            params = without(params, controls.ignore) if controls.params is None else controls.params
        params_text = canonical(params)

    intent = controls.intent or dialect.route
    signature = sign(intent, params_text)
    context = _context(body, target, controls)
    decision = Decision(
        Labels(caller.scope, intent, _model_label(body), controls.session, dialect.route, caller.name),
        signature,
        controls.sample,
        context,
        entry_key(caller.scope, signature, controls.session, controls.sample, context),
        _form(body),
        dialect.asked(body),
        _limit_in_signature(body, params, dialect, controls),
    )
    return decision, params_text


def _context(body: JsonObject, target: Target, controls: Controls) -> str:
    model, models = body.get("model"), body.get("models")
    usual = isinstance(model, str) and len(model) <= MAX_NAME_BYTES and models is None
    return (_usual_context if usual else _any_context)(
        target.upstream,
        target.dialect.route,
        target.query,
        model,
        models,
        controls.params is not None,
        controls.ignore,
        tuple(controls.answer_headers.items()),
    )


def _any_context(
    upstream: str | None,
    route: str,
    query: str,
    model: object,
    models: object,
    explicit: bool,
    ignore: tuple[str, ...],
    headers: tuple[tuple[str, str], ...],
) -> str:
    """Part of the stored format. What is absent or usual is left out."""
    context = {
        "upstream": upstream,
        "route": route,
        "query": query or None,
        "model": model,
        "models": models,
        "explicit": explicit or None,
        "ignore": None if explicit else list(ignore) or None,
        "headers": dict(headers) or None,
    }
    present = {name: value for name, value in context.items() if value is not None}
    return canonical(present if upstream else portable(present)).decode()


_usual_context = lru_cache(maxsize=64)(_any_context)


def portable(context: JsonObject) -> JsonObject:
    """A context that names no upstream and holds no hash of a credential."""
    kept = {name: value for name, value in context.items() if name not in ("upstream", "headers")}
    headers = {name: value for name, value in context.get("headers", {}).items() if name != PROVIDER_KEYS}
    return kept | {"headers": headers} if headers else kept


def _form(body: JsonObject) -> str:
    stream, options = body.get("stream"), body.get("stream_options")
    if stream is None or stream is False:
        return PLAIN
    detail = b"" if options is None or options == {} else canonical(options)
    if stream is not True:  # Who knows what an upstream makes of "stream": "yes"; it matches only itself.
        detail = canonical([stream, options, "unusual"])
    return STREAM + (
        detail.decode() if len(detail) <= MAX_NAME_BYTES else f"#{hashlib.sha256(detail).hexdigest()}"
    )


def _model_label(body: JsonObject) -> str | None:
    model = body.get("model")
    if not isinstance(model, str):
        return None
    return model.encode(errors="replace")[:MAX_NAME_BYTES].decode(errors="ignore") or None


def _limit_in_signature(body: JsonObject, params: JsonObject, dialect: Dialect, controls: Controls) -> bool:
    """If not, an answer cut short could be served to a caller who allowed more."""
    if controls.params is None and not controls.ignore:
        return True
    if limits := [name for name in dialect.limit_fields if body.get(name) is not None]:
        return all(params.get(name) == body[name] for name in limits)
    possible = dict.fromkeys(dialect.limit_fields)
    return controls.params is None and without(possible, controls.ignore) == possible
