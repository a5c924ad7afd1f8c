"""Turns a request's body and controls into a `Decision`: its signature, cache keys and labels."""

import hashlib
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from proxy.decision.aliases import RuleRecord, alias_key, applied_text, folders_in, new_alias
from proxy.decision.controls import ACCOUNT_HEADERS, PROVIDER_KEYS, Controls
from proxy.decision.credentials import credentials_in, take_mcp_secrets, withhold_secrets
from proxy.decision.matching import HiddenValues
from proxy.decision.params import Recipe
from proxy.decision.parsing import refusing_bad_json
from proxy.decision.rules.shaping import ContextFields
from proxy.decision.scope import Caller, public_query
from proxy.decision.signature import canonical, sign
from proxy.dialects import DIALECTS, Dialect, RequestTraits
from proxy.dialects.jsontext import Json, dumps, load_exact
from proxy.dialects.parser import as_id
from proxy.errors import RefusalError
from proxy.limits import MAX_NAME_BYTES
from storage.records import DEFAULT_UPSTREAM, Entry, Labels, entry_key

PLAIN = "plain"
STREAM = "stream"
_ORDER = "order"
_ORDINARY_FORMS = (PLAIN, STREAM, 'stream{"include_usage":true}', 'stream{"include_usage":false}')


class Target(Struct, frozen=True):
    """Where a request is going: its upstream, API, path and query."""

    upstream: str | None
    """Its base URL. None for portable entries, which serve any upstream and depend on no credential."""
    dialect: Dialect
    query: str
    content_type: str = ""
    path: str = ""
    """Below the base URL."""
    upstream_name: str = DEFAULT_UPSTREAM


class Decision(Struct, frozen=True):
    """All that the relay needs of a body, small enough to remember for the next identical one."""

    labels: Labels
    signature: str
    """Of the params under the rules. It is the name that users see."""
    sample: int
    context: str
    """What must match besides the params. It holds no rule."""
    key: bytes
    """Finds the answer to exactly this request."""
    form: str
    traits: RequestTraits
    limit_in_signature: bool
    hidden: HiddenValues = HiddenValues()
    secrets: tuple[bytes, ...] = ()
    """The credentials that its body held. They are withheld from the kept answer, and restored in a hit."""
    recipe: Recipe = Recipe()
    """The rules in force."""
    applied: str = ""
    """The rules that touched it, as canonical JSON."""
    literal_signature: str | None = None
    """Of the params as they are, if the rules changed them."""
    alias: bytes | None = None
    """Finds the answers to the requests that equal it under the rules. None if no rule touched it."""
    repeat: int | None = None
    """How many equal requests came before it in its run, if that numbers its repeats."""
    waits_for_equals: bool = True
    """Whether it may share the call of a request that is equal only under the rules."""
    continues: str = ""
    """Its `previous_response_id`."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.hidden.names

    @property
    def slot(self) -> bytes:
        """The key of its upstream call, which concurrent requests with the same slot share."""
        shared = self.key
        if self.alias and self.waits_for_equals:
            shared = b"%b%d" % (self.alias, self.sample if self.repeat is None else self.repeat)
        return hashlib.sha256(shared + self.form.encode() + b"\n".join(self.secrets)).digest()

    def with_sample(self, sample: int, repeat: int | None = None) -> "Decision":
        """Copy it with this sample, and with keys that follow from its present labels and context."""
        labels, signature = self.labels, self.literal_signature or self.signature
        key = entry_key(labels.scope, signature, labels.session, sample, self.context)
        if not self.applied:
            return replace(self, sample=sample, key=key, repeat=repeat)
        alias = alias_key(labels, self.signature, self.context, self.applied)
        return replace(self, sample=sample, key=key, alias=alias, repeat=repeat)

    def numbered(self, identical: int, equal: int) -> "Decision":
        """Number it by how many requests of its run were identical to it, and equal under the rules."""
        return self.with_sample(identical, equal)

    def without_order(self) -> "Decision | None":
        """Return this decision as formats 1 and 2 keyed it, if that differs: with no order of properties.

        An entry found that way serves only if `Dialect.follows_order` holds for its answer.
        """
        if not self.traits.structure.property_order or _ORDER not in (
            context := load_exact(self.context.encode())
        ):
            return None
        del context[_ORDER]
        return replace(self, context=canonical(context).decode()).with_sample(self.sample, self.repeat)

    def entry(self, content_type: str, body: bytes, created_ms: int, params: bytes | None) -> Entry:
        """Make the entry for an answer to it, with its alias. `params` is None if prompts are not kept."""
        hidden, repeat = self.hidden, self.repeat or 0
        if self.alias and params is None and self.labels.route in DIALECTS:
            hidden = hidden.without_prompt_text(DIALECTS[self.labels.route], body, content_type)
        folders = folders_in(params or b"", self.recipe.folders)
        continues = self.continues if params is None or self.recipe.explicit is not None else ""
        record = RuleRecord(self.applied, folders, repeat, hidden.dump() if hidden.digest else "", continues)
        entry = Entry(
            self.labels,
            self.signature,
            self.sample,
            self.context,
            self.form,
            content_type,
            body,
            created_ms,
            params_text=params,
            literal_signature=self.literal_signature,
            rules=record.dump() if self.applied or folders or continues else None,
        )
        if self.alias:
            entry.alias = new_alias(self.alias, entry, hidden.dump(), repeat)
        return entry


def can_convert(stored_form: str, wanted_form: str) -> bool:
    """Tell whether one form may stand for the other. Unknown stream options could change what is sent."""
    forms = (stored_form, wanted_form)
    return forms.count(PLAIN) == 1 and all(form in _ORDINARY_FORMS for form in forms)


def decide(raw_body: bytes, target: Target, controls: Controls, caller: Caller) -> tuple[Decision, bytes]:
    """Return the decision, and its params as canonical JSON with no rule applied."""
    dialect, recipe = target.dialect, controls.recipe
    with refusing_bad_json("The request body"):
        body = dialect.parse(raw_body, target.content_type) | dialect.path_fields(target.path)
        traits = dialect.traits(body)
        mcp_secrets = take_mcp_secrets(body) if traits.side_effects else ()
        params = recipe.make(body, dialect.limit_fields)
        # The canonical text shows a credential that the body spells with escapes.
        searched = params.text if recipe.explicit is None else params.text + raw_body
        if secrets := credentials_in(searched, controls.credentials):
            body, explicit = load_exact(withhold_secrets(dumps([body, recipe.explicit]), "", secrets))
            params = replace(recipe, explicit=explicit).make(body, dialect.limit_fields)
    if params.excess:
        raise RefusalError(
            413,
            f"The masks and renames cannot be applied to this request: {params.excess}. "
            "Narrow the patterns, or send it without them.",
        )

    intent = controls.intent or dialect.route
    signature = sign(intent, params.signed)
    context = _gather_context(body, target, controls, traits)
    model = _model_label(body)
    decision = Decision(
        Labels(
            caller.scope, intent, model, controls.session, dialect.route, caller.name, target.upstream_name
        ),
        signature,
        controls.sample,
        context,
        entry_key(caller.scope, signature, controls.session, controls.sample, context),
        _name_form(body),
        traits,
        not params.hidden.hides_limit,
        params.hidden,
        secrets + mcp_secrets,
        recipe,
        continues=as_id(body.get("previous_response_id")) or "",
    )
    if params.applied:
        literal = None if params.signed == params.text else sign(intent, params.text)
        applied = applied_text(params.applied)
        decision = replace(decision, applied=applied, literal_signature=literal).with_sample(controls.sample)
    return decision, params.text


def _gather_context(body: Json, target: Target, controls: Controls, traits: RequestTraits) -> str:
    """Gather what must match besides the params."""
    model, models = body.get("model"), body.get("models")
    fields = controls.recipe.context_fields(body)
    if traits.structure.property_order and controls.recipe.explicit is None:
        fields += ((_ORDER, hashlib.sha256(dumps(traits.structure.property_order)).hexdigest()[:32]),)
    # The path's prefix counts as part of the base URL, so either may hold a `/v1`.
    prefix = target.dialect.prefix_of(target.path)
    if target.dialect.path_pattern or "deployments/" in prefix:
        fields += (("prefix", prefix),)  # It picks the API's version or the model, also in a portable entry.
    usual = isinstance(model, str) and len(model) <= MAX_NAME_BYTES and models is None
    return (_write_context_cached if usual and controls.recipe.explicit is None else _write_context)(
        target.upstream and f"{target.upstream}/{prefix}".removesuffix("/"),
        target.dialect.route,
        public_query(target.query),
        model,
        models,
        fields,
        tuple(controls.answer_headers.items()),
    )


def _write_context(
    upstream: str | None,
    route: str,
    query: str,
    model: object,
    models: object,
    fields: ContextFields,
    headers: tuple[tuple[str, str], ...],
) -> str:
    """Write a context. The text is part of the stored format, and leaves out what is usual."""
    context = {
        "upstream": upstream,
        "route": route,
        "query": query or None,
        "model": model,
        "models": models,
        **dict(fields),
        "headers": dict(headers) or None,
    }
    present = {name: value for name, value in context.items() if value is not None}
    return canonical(present if upstream else portable(present)).decode()


_write_context_cached = lru_cache(maxsize=64)(_write_context)


def portable(context: Json) -> Json:
    """Take the upstream, the account and any hash of a credential out of a context."""
    kept = {name: value for name, value in context.items() if name not in ("upstream", "headers")}
    private = (PROVIDER_KEYS, *ACCOUNT_HEADERS)
    headers = {name: value for name, value in context.get("headers", {}).items() if name not in private}
    return kept | {"headers": headers} if headers else kept


def _name_form(body: Json) -> str:
    """Name the form of answer that a request wants: plain, or a stream with its options."""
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
