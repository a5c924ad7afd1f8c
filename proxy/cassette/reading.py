"""Lines as terms and records."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from proxy import limits
from proxy.cassette import fields as read
from proxy.cassette.records import FORMAT, VERSION, EntryRecord, Record, RecordedResponse, ReplyRecord, agree
from proxy.cassette.terms import Terms
from proxy.decision.parsing import refusing_bad_json
from proxy.decision.rules.reading import rules_from_json
from proxy.decision.signature import canonical, parse_signature, sign
from proxy.dialects import vectors
from proxy.dialects.jsontext import Json
from proxy.dialects.request_body import parse_object
from proxy.errors import RefusalError, UsageError
from proxy.relay.inputs import VECTOR
from proxy.relay.request import RelayedRequest
from storage.records import Entry, Event, Labels, Outcome, Share, Usage

_MOST = 2**31 - 1


def _params(fields: Json, intent: str, signature: str) -> bytes | None:
    """Under a mask or a rename they are checked against a signature of their own, which needs no rules."""
    if (params := read.optional(fields, "params", dict)) is None:
        return None
    text = canonical(params)
    if sign(intent, text) != (read.optional(fields, "literalSignature", str) or signature):
        raise ValueError(
            "its signature is not that of its intent and params; record it again instead of editing it"
        )
    return text


def _names(fields: Json) -> tuple[str, ...]:
    names = read.optional(fields, "names", list) or []
    if not all(isinstance(name, str) and name for name in names) or len(set(names)) < len(names):
        raise ValueError("names must be a list of different texts")
    return tuple(names)


def _decision(fields: Json, scope: str) -> Entry:
    intent, signature = read.label(fields, "intent"), parse_signature(read.required(fields, "signature", str))
    context: Json = read.required(fields, "context", dict)
    if "headers" in context:
        read.required(context, "headers", dict)
    model = read.optional_label(fields, "model")
    return Entry(
        Labels(scope, intent, model, read.label(fields, "session"), read.label(fields, "route")),
        signature,
        read.whole(fields, "sample", limits.MAX_SAMPLE),
        canonical(context).decode(),
        read.required(fields, "form", str),
        content_type="",
        body=b"",
        created_ms=0,
        params_text=_params(fields, intent, signature),
        names=_names(fields),
    )


def _miss(fields: Json, entry: Entry) -> Event:
    """That of a vector has its batch's signature."""
    reused = read.optional(fields, "apportioned", dict)
    return Event(
        read.event_id(fields),
        read.whole(fields, "timestamp", read.LAST_MOMENT_MS),
        parse_signature(read.optional(fields, "signature", str) or entry.signature),
        entry.labels._replace(caller=read.optional_label(fields, "caller")),
        read.usage(fields),
        read.whole(fields, "upstreamMs", _MOST),
        outcome=Outcome.STORED,
        generation_id=read.optional(fields, "generationId", str),
        reason=read.optional_label(fields, "reason"),
        inputs_reused=read.whole(fields, "inputsReused", _MOST) if reused else 0,
        apportioned=read.amount(reused) if reused else Share(),
    )


def _is_vector(entry: Entry) -> bool:
    try:
        vectors.envelope_of(entry.body)
    except (ValueError, LookupError, TypeError, RecursionError):
        return False
    return entry.share is not None


def _stored(fields: Json, scope: str) -> EntryRecord:
    entry = _decision(fields, scope)
    paid, share = read.optional(fields, "miss", dict), read.optional(fields, "share", dict)
    miss = None if paid is None else _miss(paid, entry)
    entry = replace(
        entry,
        labels=miss.labels if miss else entry.labels,
        content_type=read.header_value(fields, "contentType"),
        body=read.body(fields),
        created_ms=read.whole(fields, "createdAt", read.LAST_MOMENT_MS),
        generation_id=read.header_value(fields, "generationId") or None,
        miss_id=miss.id if miss else None,
        share=None if share is None else read.amount(share),
        batch_inputs=0 if share is None else read.whole(fields, "batchInputs", _MOST, 1),
    )
    if entry.form == VECTOR and not _is_vector(entry):
        raise ValueError("it is not a vector as Runic wrote it; record it again instead of editing it")
    return EntryRecord(entry, miss)


def _record(fields: Json, scope: str) -> Record:
    asked: Entry | RelayedRequest
    match fields.get("type"):
        case "entry":
            return _stored(fields, scope)
        case "reply":
            asked = _decision(fields, scope)
        case "relayed":
            asked = RelayedRequest(
                *(read.required(fields, name, str) for name in ("method", "path", "query", "requestSha256"))
            )
        case _:
            raise ValueError("type must be entry, reply or relayed")
    status, broken = read.whole(fields, "status", 599, 200), read.required(fields, "broken", bool)
    response = RecordedResponse(status, read.header_value(fields, "contentType"), read.body(fields), broken)
    return ReplyRecord(asked, read.whole(fields, "turn", limits.MAX_SAMPLE), response)


def _header(fields: Json) -> Terms:
    if fields.get("format") != FORMAT:
        raise ValueError("this is not a Runic cassette or export")
    if (version := read.whole(fields, "version", _MOST, 1)) > VERSION:
        raise ValueError(f"it has format {version}, and this Runic reads up to {VERSION}; upgrade Runic")
    presets = read.optional(fields, "headerPresets", dict) or {}
    return Terms(
        rules_from_json(read.optional(fields, "rules", dict) or {}),
        read.is_keyword(fields, "repeats", "fresh", "same"),
        read.is_keyword(fields, "embeddings", "per-input", "batch"),
        bool(read.optional(fields, "media", bool)),
        frozenset((value, rules_from_json(rules)) for value, rules in presets.items()),
    )


def _check_miss(miss: Event, earlier: dict[bytes, tuple[int, Usage]]) -> None:
    rest = hash(replace(miss, usage=Usage()))
    first_rest, first_usage = earlier.setdefault(miss.id, (rest, miss.usage))
    if first_rest != rest or not agree(first_usage, miss.usage):
        raise ValueError("an earlier line has another miss with the same id")


def read_lines(lines: Iterable[bytes], name: str, scope: str) -> Iterator[tuple[int, Terms | Record]]:
    """Each header and record, with its line's number. Files may be joined end to end."""
    headed = False
    misses: dict[bytes, tuple[int, Usage]] = {}
    for number, line in enumerate(lines, 1):
        if not line.decode("utf-8-sig", "replace").strip():
            continue
        try:
            with refusing_bad_json("it"):
                fields = parse_object(line.rstrip())
            item = _record(fields, scope) if headed and "format" not in fields else _header(fields)
            headed = True
            if isinstance(item, EntryRecord) and item.miss:
                _check_miss(item.miss, misses)
        except (ValueError, RefusalError) as error:
            cause = str(error).replace("at line 1, column", "at column").removesuffix(".")
            if line.startswith((b"<<<<<<<", b"=======", b">>>>>>>")):
                cause = "a merge conflict; keep the lines of both sides and remove the markers"
            raise UsageError(f"{name}, line {number}: {cause}") from None
        yield number, item
