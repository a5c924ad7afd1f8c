"""Converts calls and options to and from the JSON objects that both forms of a cassette are made of.

An import puts these numbers in the ledger, which cannot take anything back, so each field is checked.
"""

import base64
import json
import sys
from dataclasses import replace
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from proxy import limits
from proxy.cassette.calls import ANY, REPEATS, MatchOptions, RecordedCall, relayed_entry
from proxy.decision.controls import DEFAULT_SESSION, check_name
from proxy.decision.decision import PLAIN
from proxy.decision.rules.reading import rules_from_json
from proxy.decision.signature import canonical, parse_signature, sign
from proxy.dialects import vectors
from proxy.dialects.jsontext import Json
from proxy.relay.inputs import VECTOR
from proxy.relay.request import RelayedRequest
from proxy.util.units import to_nano_usd, usd
from storage.records import (
    MAX_COST_NANO_USD,
    MAX_TOKENS,
    NANO_PER_USD,
    Entry,
    Event,
    Labels,
    Outcome,
    Share,
    Usage,
)

FORMAT = "runic-cassette"
VERSION = 3
_REEDIT = "after an edit or a merge, delete it and record it again"

Count = Annotated[int, Meta(ge=0, lt=2**31)]
Moment = Annotated[int, Meta(ge=0, le=253_402_300_799_999)]  # To the end of the year 9999.
Dollars = Annotated[float, Meta(ge=0, le=MAX_COST_NANO_USD // NANO_PER_USD)]
HeaderValue = Annotated[str, Meta(pattern=r"\A[^\x00-\x08\x0a-\x1f\x7f]*\Z")]


class _Fields(msgspec.Struct, rename="camel", omit_defaults=True, kw_only=True):
    def __post_init__(self) -> None:
        for value in msgspec.structs.astuple(self):
            if isinstance(value, str):
                value.encode()  # Half a surrogate pair is no text that a store can keep.


class _Header(_Fields):
    format: str
    version: Annotated[int, Meta(ge=1)]
    rules: Json = {}
    repeats: str = "same"
    embeddings: Literal["batch", "per-input"] = "batch"
    media: bool = False
    routes: dict[str, str] = {}
    header_presets: Json = {}


class _Amount(_Fields):
    tokens_spent: Annotated[int, Meta(ge=0, le=MAX_TOKENS)]
    cost_usd: Dollars

    @property
    def share(self) -> Share:
        return Share(self.tokens_spent, to_nano_usd(self.cost_usd))


class _Miss(_Amount):
    id: Annotated[str, Meta(pattern=r"\A[0-9a-fA-F]{32}\Z")]
    timestamp: Moment
    usage_known: bool
    cost_known: bool
    upstream_ms: Count
    list_price_usd: Dollars | None = None
    generation_id: str | None = None
    caller: str | None = None
    reason: str | None = None
    signature: str | None = None
    inputs_reused: Count = 0
    apportioned: _Amount | None = None


class _Call(_Fields, kw_only=True):
    type: Literal["entry", "reply"]
    route: str
    intent: str | None = None
    model: str | None = None
    upstream: str = ANY
    session: str = DEFAULT_SESSION
    sample: Annotated[int, Meta(ge=0, le=limits.MAX_SAMPLE)] = 0
    sample_named: bool = False
    asked_by: str | None = None
    form: str = PLAIN
    context: Json
    rules: str | None = None
    names: tuple[Annotated[str, Meta(min_length=1)], ...] = ()
    signature: str | None = None
    literal_signature: str | None = None
    params: Json | None = None
    turn: Annotated[int, Meta(ge=0, le=limits.MAX_SAMPLE)] | None = None
    status: Annotated[int, Meta(ge=200, le=599)] = 200
    broken: bool = False
    content_type: HeaderValue | None = None
    body: str | None = None
    body_base64: str | None = None
    generation_id: HeaderValue | None = None
    created_at: Moment = 0
    miss: _Miss | None = None
    share: _Amount | None = None
    batch_inputs: Count = 0


class _OldRelayed(_Fields):
    method: str
    path: str
    query: str
    request_sha256: str


def _check_label(name: str, text: str) -> str:
    try:
        return check_name(text)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def read_options(fields: Json) -> MatchOptions:
    """Read a header. Like `read_call`, raises ValueError."""
    if fields.get("format") != FORMAT:
        raise ValueError("this is not a Runic cassette or export")
    if isinstance(version := fields.get("version"), int) and version > VERSION:
        raise ValueError(f"it has format {version}, and this Runic reads up to {VERSION}; upgrade Runic")
    header = msgspec.convert({name: value for name, value in fields.items() if value is not None}, _Header)
    if (repeats := header.repeats.strip().lower()) not in REPEATS:
        raise ValueError("repeats must be auto, same or fresh")
    return MatchOptions(
        rules_from_json(header.rules),
        repeats,
        header.embeddings == "per-input",
        header.media,
        frozenset(header.routes.items()),
        frozenset((value, rules_from_json(rules)) for value, rules in header.header_presets.items()),
    )


def write_options(options: MatchOptions) -> Json:
    header = _Header(
        FORMAT,
        VERSION,
        options.rules.json(),
        sys.intern(str(options.repeats)),
        "per-input" if options.per_input else "batch",
        options.media,
        dict(sorted(options.routes)),
        {value: rules.json() for value, rules in sorted(options.header_presets, key=str)},
    )
    written: Json = msgspec.to_builtins(header)
    return written


def _read_miss(miss: _Miss, entry: Entry) -> Event:
    price = miss.list_price_usd
    return Event(
        bytes.fromhex(miss.id),
        miss.timestamp,
        parse_signature(miss.signature or entry.signature),  # A vector's miss has its batch's.
        entry.labels._replace(caller=miss.caller and _check_label("caller", miss.caller)),
        Usage(*miss.share, miss.usage_known, miss.cost_known, to_nano_usd(price or 0), price is not None),
        miss.upstream_ms,
        outcome=Outcome.STORED,
        generation_id=miss.generation_id,
        reason=miss.reason and _check_label("reason", miss.reason),
        inputs_reused=miss.inputs_reused,
        apportioned=miss.apportioned.share if miss.apportioned else Share(),
    )


def _read_checked_request(line: _Call, scope: str, params: bytes | None) -> Entry:
    intent = _check_label("intent", line.route if line.intent is None else line.intent)
    literal = sign(intent, params) if params else line.literal_signature or line.signature
    if literal is None or (line.literal_signature or line.signature or literal) != literal:
        raise ValueError(f"its signature is not that of its intent and params; {_REEDIT}")
    if not isinstance(line.context.get("headers", {}), dict):
        raise ValueError("the context's headers must be an object")
    if len(set(line.names)) < len(line.names):
        raise ValueError("names must be a list of different texts")
    labels = Labels(
        scope,
        intent,
        line.model and _check_label("model", line.model),
        line.session and _check_label("session", line.session),
        _check_label("route", line.route),
        upstream=line.upstream and _check_label("upstream", line.upstream),
    )
    signature, context = parse_signature(line.signature or literal), canonical(line.context).decode()
    entry = Entry(labels, signature, line.sample, context, line.form, "", b"", 0, params_text=params)
    apart = literal != signature and not entry.keyed_by_rules
    return replace(entry, literal_signature=parse_signature(literal) if apart else None, names=line.names)


def read_call(fields: Json, scope: str, params: bytes | None = None) -> RecordedCall:
    """Read a call. `params` are given if they are not among its fields."""
    if fields.get("type") == "relayed":
        old = msgspec.structs.astuple(msgspec.convert(fields, _OldRelayed))
        asked = write_call(RecordedCall(relayed_entry(RelayedRequest(*old), ANY, ANY), good=False))
        fields = {"body": None} | fields | {name: value for name, value in asked.items() if name != "body"}
    line = msgspec.convert(fields, _Call)
    if line.body is None and line.body_base64 is None:
        raise ValueError("it has no body")
    body = base64.b64decode(line.body_base64 or "", validate=True) or (line.body or "").encode()
    if len(body) > limits.MAX_ENTRY_BYTES:
        raise ValueError(f"the body is past the limit of {limits.MAX_ENTRY_BYTES // limits.MIB} MiB")
    entry = _read_checked_request(line, scope, params if line.params is None else canonical(line.params))
    miss = _read_miss(line.miss, entry) if line.miss else None
    entry = replace(
        entry,
        labels=miss.labels if miss else entry.labels,
        content_type=line.content_type or "",
        body=body,
        created_ms=line.created_at,
        generation_id=line.generation_id or None,
        miss_id=miss.id if miss else None,
        usage=miss.usage if miss else Usage(),
        upstream_ms=miss.upstream_ms if miss else 0,
        share=line.share.share if line.share else None,
        batch_inputs=line.batch_inputs,
        rules=line.rules,
    )
    if entry.form == VECTOR and not _is_vector(entry):
        raise ValueError(f"it is not a vector as Runic wrote it; {_REEDIT}")
    good = line.type == "entry"
    return RecordedCall(
        entry, miss, good, line.status, line.broken, line.sample_named, line.asked_by, turn=line.turn
    )


def _is_vector(entry: Entry) -> bool:
    try:
        vectors.envelope_of(entry.body)
    except (ValueError, LookupError, TypeError, RecursionError):
        return False
    return entry.share is not None and entry.batch_inputs > 0


def _write_amount(amount: Share) -> _Amount:
    return _Amount(amount.tokens, usd(amount.cost_nano_usd))


def _write_miss(miss: Event, entry: Entry) -> _Miss:
    usage = miss.usage
    return _Miss(
        usage.tokens,
        usd(usage.cost_nano_usd),
        miss.id.hex(),
        miss.timestamp_ms,
        usage.tokens_known,
        usage.cost_known,
        miss.upstream_ms,
        usd(usage.list_price_nano_usd) if usage.list_price_known else None,
        miss.generation_id,
        miss.labels.caller,
        miss.reason,
        None if miss.signature == entry.signature else miss.signature,
        miss.inputs_reused,
        _write_amount(miss.apportioned) if miss.inputs_reused else None,
    )


def write_call(call: RecordedCall) -> Json:
    """Write a call's fields, less those that have their usual value. The request comes first."""
    entry = call.with_params()
    labels, params = entry.labels, entry.params_text
    literal = sign(labels.intent, params) if params else entry.literal_signature
    body: dict[str, Any]
    try:
        body = {"body": entry.body.decode()}
    except UnicodeDecodeError:
        body = {"body_base64": base64.b64encode(entry.body).decode()}
    line = _Call(
        type="entry" if call.good else "reply",
        route=labels.route,
        intent=None if labels.intent == labels.route else labels.intent,
        model=labels.model,
        upstream=labels.upstream,
        session=sys.intern(labels.session),  # A default is left out only if it is the very same object.
        sample=entry.sample,
        sample_named=call.sample_named,
        asked_by=call.asked_by,
        form=sys.intern(entry.form),
        context={},
        rules=entry.rules,
        signature=entry.signature,
        literal_signature=None if literal == entry.signature else literal,
        params={} if params else None,
        status=call.status,
        broken=call.broken,
        content_type=entry.content_type or None,
        generation_id=entry.generation_id,
        created_at=entry.created_ms,
        miss=_write_miss(call.miss, entry) if call.miss else None,
        share=None if entry.share is None else _write_amount(entry.share),
        batch_inputs=entry.batch_inputs,
        **body,
    )
    # These may hold half a surrogate pair, or an integer past 64 bits, which only `json` keeps.
    exact = {"context": json.loads(entry.context), "names": entry.names, "params": json.loads(params or "{}")}
    written: Json = msgspec.to_builtins(line)
    return written | {name: value for name, value in exact.items() if value}
