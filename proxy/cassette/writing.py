"""Records as lines. What was asked comes first, so that a diff shows it."""

import base64
import json
from collections.abc import Collection

import orjson

from proxy.cassette.records import FORMAT, EntryRecord, Record, asked_in
from proxy.cassette.terms import NO_TERMS, Terms
from proxy.decision.signature import canonical, sign
from proxy.dialects.jsontext import Json
from proxy.relay.request import RelayedRequest
from proxy.util.units import format_usd
from storage.records import Entry, Event, Share, Usage


def _given(**fields: object) -> Json:
    """Those that say anything."""
    return {name: value for name, value in fields.items() if value}


def _decision(entry: Entry) -> Json:
    labels = entry.labels
    return {
        "intent": labels.intent,
        "params": entry.params_text and orjson.Fragment(entry.params_text),
        "signature": entry.signature,
        "session": labels.session,
        "sample": entry.sample,
        "form": entry.form,
        "route": labels.route,
        "model": labels.model,
        "context": orjson.Fragment(entry.context),
    }


def _body(content_type: str, body: bytes) -> Json:
    try:
        return {"contentType": content_type, "body": body.decode()}
    except UnicodeDecodeError:
        return {"contentType": content_type, "bodyBase64": base64.b64encode(body).decode()}


def _amount(amount: Share | Usage) -> Json:
    return {"tokensSpent": amount.tokens, "costUsd": orjson.Fragment(format_usd(amount.cost_nano_usd))}


def _miss(miss: Event, entry: Entry) -> Json:
    return {
        "id": miss.id.hex(),
        "timestamp": miss.timestamp_ms,
        **_amount(miss.usage),
        "usageKnown": miss.usage.tokens_known,
        "costKnown": miss.usage.cost_known,
        "upstreamMs": miss.upstream_ms,
        "generationId": miss.generation_id,
        "caller": miss.labels.caller,
    } | _given(
        reason=miss.reason,
        signature=miss.signature != entry.signature and miss.signature,
        inputsReused=miss.inputs_reused,
        apportioned=miss.inputs_reused and _amount(miss.apportioned),
    )


def _of_version_2(record: Record) -> Json:
    """The fields without which a reader would refuse the line, or serve it wrongly."""
    asked = asked_in(record)
    if isinstance(asked, RelayedRequest):
        return {}
    literal = asked.params_text and sign(asked.labels.intent, asked.params_text)
    return _given(
        literalSignature=literal != asked.signature and literal,
        names=asked.names and orjson.Fragment(canonical(list(asked.names))),
        share=asked.share and _amount(asked.share),
        batchInputs=asked.batch_inputs,
    )


def version_of(record: Record) -> int:
    """The oldest that can hold it."""
    return 2 if _of_version_2(record) else 1


def line_of(record: Record) -> bytes:
    if isinstance(record, EntryRecord):
        entry, miss = record
        fields = {"type": "entry"} | _decision(entry) | _body(entry.content_type, entry.body)
        fields.update(
            generationId=entry.generation_id, createdAt=entry.created_ms, miss=miss and _miss(miss, entry)
        )
    else:
        asked, turn, response = record
        if isinstance(asked, RelayedRequest):
            fields = {"type": "relayed", "method": asked.method, "path": asked.path, "query": asked.query}
            fields["requestSha256"] = asked.body_sha256
        else:
            fields = {"type": "reply"} | _decision(asked)
        fields.update(
            turn=turn,
            status=response.status,
            broken=response.broken,
            **_body(response.content_type, response.body),
        )
    return orjson.dumps(fields | _of_version_2(record), option=orjson.OPT_APPEND_NEWLINE)


def _terms(terms: Terms) -> Json:
    return _given(
        rules=terms.rules.json(),
        repeats=terms.fresh_repeats and "fresh",
        embeddings=terms.per_input and "per-input",
        media=terms.media,
        headerPresets={value: rules.json() for value, rules in sorted(terms.header_presets, key=str)},
    )


def header_of(every: Collection[Terms], lines_version: int) -> bytes:
    """A line for each of the terms, so that a merge which keeps both sides keeps the terms of both."""
    version = 2 if any(terms != NO_TERMS for terms in every) else lines_version
    headers = ({"format": FORMAT, "version": version} | _terms(terms) for terms in every or [NO_TERMS])
    return "".join(sorted(json.dumps(header, separators=(",", ":")) + "\n" for header in headers)).encode()
