"""Lines as records. The ledger cannot take anything back, so every field is checked here."""

import base64
from collections.abc import Iterable, Iterator
from dataclasses import replace
from decimal import Decimal
from typing import Any, TypeVar

from proxy import limits
from proxy.cassette.records import FORMAT, VERSION, EntryRecord, Record, ReplyRecord
from proxy.decision.controls import check_name
from proxy.decision.parsing import refusing_bad_json
from proxy.decision.signature import canonical, parse_signature, sign
from proxy.dialects.jsontext import Json
from proxy.dialects.request_body import parse_object
from proxy.errors import RefusalError, UsageError
from proxy.relay.hooks import OtherRequest, RecordedResponse
from storage.packing import pack
from storage.records import MAX_COST_NANO_USD, MAX_TOKENS, NANO_PER_USD, Entry, Event, Labels, Outcome, Usage

LAST_MOMENT_MS = 253_402_300_799_999
"""The end of the year 9999."""
_KINDS = {str: "text", int: "a whole number", bool: "true or false", dict: "an object"}

T = TypeVar("T")


def _field(fields: Json, name: str, kind: type[T]) -> T:
    value = fields.get(name)
    if type(value) is not kind:
        raise ValueError(f"{name} must be {_KINDS[kind]}")
    if isinstance(value, str):
        value.encode()  # Half a surrogate pair is no text that a store can keep.
    return value


def _optional(fields: Json, name: str, kind: type[T]) -> T | None:
    return None if fields.get(name) is None else _field(fields, name, kind)


def _whole(fields: Json, name: str, most: int, least: int = 0) -> int:
    if not least <= (value := _field(fields, name, int)) <= most:
        raise ValueError(f"{name} must be from {least} to {most}")
    return value


def _name(fields: Json, name: str) -> str:
    text = _field(fields, name, str)
    try:
        return check_name(text)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _optional_name(fields: Json, name: str) -> str | None:
    return None if fields.get(name) is None else _name(fields, name)


def _header_value(fields: Json, name: str) -> str:
    value = _optional(fields, name, str) or ""
    if not value.replace("\t", " ").isprintable():
        raise ValueError(f"{name} holds a character that no header can carry")
    return value


def _body(fields: Json) -> bytes:
    encoded = _optional(fields, "bodyBase64", str)
    body = (
        _field(fields, "body", str).encode() if encoded is None else base64.b64decode(encoded, validate=True)
    )
    if len(body) > limits.MAX_ENTRY_BYTES:
        raise ValueError(f"the body is past the limit of {limits.MAX_ENTRY_BYTES // limits.MIB} MiB")
    return body


def _decision(fields: Json, scope: str) -> Entry:
    intent, signature = _name(fields, "intent"), parse_signature(_field(fields, "signature", str))
    params = None if fields.get("params") is None else canonical(_field(fields, "params", dict))
    if params is not None and sign(intent, params) != signature:
        raise ValueError(
            "its signature is not that of its intent and params; record it again instead of editing it"
        )
    context: Json = _field(fields, "context", dict)
    if "headers" in context:
        _field(context, "headers", dict)
    return Entry(
        Labels(
            scope, intent, _optional_name(fields, "model"), _name(fields, "session"), _name(fields, "route")
        ),
        signature,
        _whole(fields, "sample", limits.MAX_SAMPLE),
        canonical(context).decode(),
        _field(fields, "form", str),
        content_type="",
        body=b"",
        created_ms=0,
        params=params and pack(params),
    )


def _miss(fields: Json, entry: Entry) -> Event:
    cost: Any = fields.get("costUsd")
    if type(cost) not in (int, float) or not 0 <= cost <= MAX_COST_NANO_USD // NANO_PER_USD:
        raise ValueError(f"costUsd must be a number from 0 to {MAX_COST_NANO_USD // NANO_PER_USD}")
    id_ = _field(fields, "id", str)
    if len(id_) != 32 or id_.lower().strip("0123456789abcdef"):
        raise ValueError("the id of its miss must be 32 hex digits")
    usage = Usage(
        _whole(fields, "tokensSpent", MAX_TOKENS),
        round(Decimal(repr(cost)) * NANO_PER_USD),
        _field(fields, "usageKnown", bool),
        _field(fields, "costKnown", bool),
    )
    return Event(
        bytes.fromhex(id_),
        _whole(fields, "timestamp", LAST_MOMENT_MS),
        entry.signature,
        entry.labels._replace(caller=_optional_name(fields, "caller")),
        usage,
        _whole(fields, "upstreamMs", 2**31 - 1),
        outcome=Outcome.STORED,
        generation_id=_optional(fields, "generationId", str),
    )


def _stored(fields: Json, scope: str) -> EntryRecord:
    entry = _decision(fields, scope)
    miss = None if fields.get("miss") is None else _miss(_field(fields, "miss", dict), entry)
    entry = replace(
        entry,
        labels=miss.labels if miss else entry.labels,
        content_type=_header_value(fields, "contentType"),
        body=_body(fields),
        created_ms=_whole(fields, "createdAt", LAST_MOMENT_MS),
        generation_id=_header_value(fields, "generationId") or None,
        miss_id=miss.id if miss else None,
    )
    return EntryRecord(entry, miss)


def _record(fields: Json, scope: str) -> Record:
    asked: Entry | OtherRequest
    match fields.get("type"):
        case "entry":
            return _stored(fields, scope)
        case "reply":
            asked = _decision(fields, scope)
        case "relayed":
            asked = OtherRequest(
                *(_field(fields, name, str) for name in ("method", "path", "query", "requestSha256"))
            )
        case _:
            raise ValueError("type must be entry, reply or relayed")
    status, broken = _whole(fields, "status", 599, 200), _field(fields, "broken", bool)
    response = RecordedResponse(status, _header_value(fields, "contentType"), _body(fields), broken)
    return ReplyRecord(asked, _whole(fields, "turn", limits.MAX_SAMPLE), response)


def _check_header(fields: Json) -> None:
    if fields.get("format") != FORMAT:
        raise ValueError("this is not a Runic cassette or export")
    if (version := _whole(fields, "version", 2**31, 1)) > VERSION:
        raise ValueError(f"it has format {version}, and this Runic reads up to {VERSION}; upgrade Runic")


def read_records(lines: Iterable[bytes], name: str, scope: str) -> Iterator[tuple[int, Record]]:
    """Each record with its line's number. Files may be joined end to end."""
    headed = False
    misses: dict[bytes, Event] = {}
    for number, line in enumerate(lines, 1):
        if not line.decode("utf-8-sig", "replace").strip():
            continue
        try:
            with refusing_bad_json("it"):
                fields = parse_object(line.rstrip())
            if not headed or "format" in fields:
                _check_header(fields)
                headed = True
                continue
            record = _record(fields, scope)
            if (
                isinstance(record, EntryRecord)
                and (miss := record.miss)
                and misses.setdefault(miss.id, miss) != miss
            ):
                raise ValueError("an earlier line has another miss with the same id")
        except (ValueError, RefusalError) as error:
            cause = str(error).replace("at line 1, column", "at column").removesuffix(".")
            if line.startswith((b"<<<<<<<", b"=======", b">>>>>>>")):
                cause = "a merge conflict; keep the lines of both sides and remove the markers"
            raise UsageError(f"{name}, line {number}: {cause}") from None
        yield number, record
