"""From a request's body and controls to the decision that it asks for."""

import hashlib
from functools import lru_cache
from typing import NamedTuple

from proxy.decision.controls import ACCOUNT_HEADERS, PROVIDER_KEYS, Controls
from proxy.decision.credentials import quoted_in, take_mcp_secrets, withhold
from proxy.decision.matching import ContextFields, HiddenValues, ShapedRequest
from proxy.decision.parsing import refusing_bad_json
from proxy.decision.scope import Caller, public_query
from proxy.decision.signature import canonical, sign
from proxy.dialects import Dialect, RequestTraits
from proxy.dialects.jsontext import Json, dumps, load_exact
from proxy.errors import RefusalError
from proxy.limits import MAX_NAME_BYTES
from storage.records import DEFAULT_UPSTREAM, Entry, Labels, entry_key

PLAIN = "plain"
STREAM = "stream"
_ORDER = "order"
_ORDINARY_FORMS = (PLAIN, STREAM, 'stream{"include_usage":true}', 'stream{"include_usage":false}')


class Target(NamedTuple):
    """Where a request is going."""

    upstream: str | None
    """Its base URL. None for portable entries, which serve any upstream and depend on no credential."""
    dialect: Dialect
    query: str
    content_type: str = ""
    path: str = ""
    """Below the base URL."""
    upstream_name: str = DEFAULT_UPSTREAM


class Decision(NamedTuple):
    """All that the relay needs of a body, small enough to remember for the next identical one."""

    labels: Labels
    signature: str
    sample: int
    context: str
    key: bytes
    form: str
    traits: RequestTraits
    limit_in_signature: bool
    hidden: HiddenValues = HiddenValues()
    secrets: tuple[bytes, ...] = ()
    """The credentials that its body held. They are withheld from the kept answer, and restored in a hit."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.hidden.names

    @property
    def slot(self) -> bytes:
        """What names its call, for those who would share it. Processes of any version agree on it."""
        return hashlib.sha256(self.key + self.form.encode() + b"\n".join(self.secrets)).digest()

    def with_sample(self, sample: int) -> "Decision":
        key = entry_key(self.labels.scope, self.signature, self.labels.session, sample, self.context)
        return self._replace(sample=sample, key=key)

    def without_order(self) -> "Decision | None":
        """Return this decision as formats 1 and 2 keyed it, if that differs: with no order of properties.

        An entry found that way serves only if `Dialect.follows_order` holds for its answer.
        """
        if not self.traits.structure.property_order or _ORDER not in (
            context := load_exact(self.context.encode())
        ):
            return None
        del context[_ORDER]
        return self._replace(context=canonical(context).decode()).with_sample(self.sample)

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
    """The decision, and its params as canonical JSON, with the real text of what is masked or renamed."""
    dialect = target.dialect
    secrets = quoted_in(raw_body, controls.credentials)
    with refusing_bad_json("The request body"):
        body = dialect.parse(withhold(raw_body, "", secrets), target.content_type)
        body |= dialect.path_fields(target.path)
        traits = dialect.traits(body)
        if traits.side_effects:
            secrets += take_mcp_secrets(body)
        params = controls.recipe.make(body, dialect.limit_fields)
    if params.excess:
        raise RefusalError(
            413,
            f"The masks and renames cannot be applied to this request: {params.excess}. "
            "Narrow the patterns, or send it without them.",
        )

    intent = controls.intent or dialect.route
    signature = sign(intent, params.signed)
    context = _context(body, target, params, controls, traits)
    model = _model_label(body)
    decision = Decision(
        Labels(
            caller.scope, intent, model, controls.session, dialect.route, caller.name, target.upstream_name
        ),
        signature,
        controls.sample,
        context,
        entry_key(caller.scope, signature, controls.session, controls.sample, context),
        _form(body),
        traits,
        not params.hidden.hides_limit,
        params.hidden,
        secrets,
    )
    return decision, params.text


def _context(
    body: Json, target: Target, params: ShapedRequest, controls: Controls, traits: RequestTraits
) -> str:
    model, models = body.get("model"), body.get("models")
    made = params.applied + controls.recipe.context_fields(body)
    if traits.structure.property_order and controls.recipe.explicit is None:
        made += ((_ORDER, hashlib.sha256(dumps(traits.structure.property_order)).hexdigest()[:32]),)
    # The path's prefix counts as part of the base URL, so either may hold a `/v1`.
    prefix = target.dialect.prefix_of(target.path)
    if target.dialect.path_pattern or "deployments/" in prefix:
        made += (("prefix", prefix),)  # It picks the API's version or the model, also in a portable entry.
    usual = isinstance(model, str) and len(model) <= MAX_NAME_BYTES and models is None
    return (
        _usual_context
        if usual and not any(name in ("preset", "fallbacks") for name, _ in made)
        else _any_context
    )(
        target.upstream and f"{target.upstream}/{prefix}".removesuffix("/"),
        target.dialect.route,
        public_query(target.query),
        model,
        models,
        made,
        tuple(controls.answer_headers.items()),
    )


def _any_context(
    upstream: str | None,
    route: str,
    query: str,
    model: object,
    models: object,
    made: ContextFields,
    headers: tuple[tuple[str, str], ...],
) -> str:
    """What else must match, as text. It is part of the stored format, and leaves out what is usual."""
    context = {
        "upstream": upstream,
        "route": route,
        "query": query or None,
        "model": model,
        "models": models,
        **{name: list(value) if isinstance(value, tuple) else value for name, value in made},
        "headers": dict(headers) or None,
    }
    present = {name: value for name, value in context.items() if value is not None}
    return canonical(present if upstream else portable(present)).decode()


_usual_context = lru_cache(maxsize=64)(_any_context)


def portable(context: Json) -> Json:
    """Take the upstream, the account and any hash of a credential out of a context."""
    kept = {name: value for name, value in context.items() if name not in ("upstream", "headers")}
    private = (PROVIDER_KEYS, *ACCOUNT_HEADERS)
    headers = {name: value for name, value in context.get("headers", {}).items() if name not in private}
    return kept | {"headers": headers} if headers else kept


def _form(body: Json) -> str:
    stream, options = body.get("stream"), body.get("stream_options")
    if stream is None or stream is False:
        return PLAIN
    detail = b"" if options is None or options == {} else canonical(options)
    if stream is not True:  # Who knows what an upstream makes of "stream": "yes"; it matches only itself.
        detail = canonical([stream, options, "unusual"])
    return STREAM + (
        detail.decode() if len(detail) <= MAX_NAME_BYTES else f"#{hashlib.sha256(detail).hexdigest()}"
    )


def _model_label(body: Json) -> str | None:
    model = body.get("model")
    if not isinstance(model, str):
        return None
    return model.encode(errors="replace")[:MAX_NAME_BYTES].decode(errors="ignore") or None
