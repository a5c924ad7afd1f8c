"""Records as lines. What was asked comes first, so that a diff shows it."""

import base64

import orjson

from proxy.cassette.records import FORMAT, VERSION, EntryRecord, Record
from proxy.dialects.jsontext import Json
from proxy.relay.hooks import OtherRequest
from proxy.util.units import format_usd
from storage.packing import unpack
from storage.records import Entry, Event

HEADER = orjson.dumps({"format": FORMAT, "version": VERSION}) + b"\n"


def _decision(entry: Entry) -> Json:
    labels = entry.labels
    return {
        "intent": labels.intent,
        "params": orjson.Fragment(unpack(entry.params)) if entry.params else None,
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


def _miss(miss: Event) -> Json:
    return {
        "id": miss.id.hex(),
        "timestamp": miss.timestamp_ms,
        "tokensSpent": miss.usage.tokens,
        "costUsd": orjson.Fragment(format_usd(miss.usage.cost_nano_usd)),
        "usageKnown": miss.usage.tokens_known,
        "costKnown": miss.usage.cost_known,
        "upstreamMs": miss.upstream_ms,
        "generationId": miss.generation_id,
        "caller": miss.labels.caller,
    }


def line_of(record: Record) -> bytes:
    if isinstance(record, EntryRecord):
        entry, miss = record
        fields = {"type": "entry"} | _decision(entry) | _body(entry.content_type, entry.body)
        fields.update(generationId=entry.generation_id, createdAt=entry.created_ms, miss=miss and _miss(miss))
    else:
        asked, turn, response = record
        if isinstance(asked, OtherRequest):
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
    return orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE)
