"""POST /decisions/lookup and /decisions/store: a cache for what the caller's own code makes."""

import json
from time import perf_counter, time_ns
from typing import NamedTuple

import orjson
from aiohttp import web

from proxy import limits
from proxy.admin.visit import Route, Visit
from proxy.bodies import read_body
from proxy.decision.controls import Controls, Mode, check_name, read_controls
from proxy.decision.decision import PLAIN, Decision
from proxy.decision.parsing import JsonObject, parse_object, refusing_bad_json
from proxy.decision.signature import canonical, sign
from proxy.dialects import Asked
from proxy.dialects.usage import read_usage
from proxy.errors import RefusalError
from proxy.observe.activity import Report
from proxy.offload import sized
from proxy.relay.replay import Replay, young_enough
from proxy.replies import json_reply
from proxy.units import is_stale, now_ms
from storage.ids import new_id
from storage.packing import pack
from storage.records import (
    MAX_COST_NANO_USD,
    MAX_TOKENS,
    NANO_PER_USD,
    Entry,
    Event,
    Labels,
    Outcome,
    Usage,
    entry_key,
)

ROUTE = "decisions"
_CONTEXT = canonical({"route": ROUTE}).decode()
"""Part of the stored format. No model route has this name, so none can find an artifact."""
_FIELDS = ("intent", "params", "artifact", "tokensSpent", "costUsd")


class _Posted(NamedTuple):
    intent: str
    signature: str
    packed_params: bytes | None = None
    artifact: bytes = b""
    usage: Usage = Usage()


def _controls(visit: Visit, *modes: Mode) -> Controls:
    controls = read_controls(visit.request.raw_headers)
    unfit = {
        "X-Runic-Params": controls.params is not None,
        "X-Runic-Intent": controls.intent is not None,
        "X-Runic-Ignore": bool(controls.ignore),
        "X-Runic-Usage": controls.zero_usage,
        "A cache mode (X-Runic-Cache, Cache-Control or X-OpenRouter-Cache)": controls.mode not in modes,
    }
    for name, sent in unfit.items():
        if sent:
            raise RefusalError(
                400, f"{name} does not apply here, where the body names the decision. Leave it out."
            )
    return controls


def _bad(field: str, cause: object) -> RefusalError:
    return RefusalError(400, f"Bad {field} in the body: {cause}.")


def _intent(body: JsonObject) -> str:
    intent = body.get("intent")
    if not isinstance(intent, str):
        raise _bad("intent", "it must be a string that names the decision")
    try:
        return check_name(intent)
    except ValueError as error:
        raise _bad(
            "intent", "it holds half a character" if isinstance(error, UnicodeError) else error
        ) from None


def _usage(body: JsonObject) -> Usage:
    cost = body.get("costUsd")
    usage = read_usage({"tokens": body.get("tokensSpent"), "cost": cost}, ["tokens"], final=True)
    if not usage.tokens_known:
        raise _bad("tokensSpent", f"it must be a whole number from 0 to {MAX_TOKENS}")
    if cost is not None and not usage.cost_known:
        raise _bad("costUsd", f"it must be a number from 0 to {MAX_COST_NANO_USD // NANO_PER_USD}")
    return usage


def _artifact(body: JsonObject) -> bytes:
    """Not canonical: its keys stay in the caller's order."""
    if "artifact" not in body:
        raise _bad("artifact", "it is missing; any JSON will do, null included")
    text = json.dumps(body["artifact"], ensure_ascii=False, separators=(",", ":"))
    artifact = text.encode(errors="backslashreplace")
    if len(artifact) > limits.MAX_ENTRY_BYTES:
        limit = limits.MAX_ENTRY_BYTES // limits.MIB
        raise RefusalError(
            413, f"The artifact is larger than Runic's limit of {limit} MiB. Store less at once."
        )
    return artifact


def _parse(raw_body: bytes, storing: bool) -> _Posted:
    with refusing_bad_json("The request body"):
        body = parse_object(raw_body)
        canonical(body | {"params": None})  # The limits hold for the rest too.
        params = canonical(body.get("params"))
    if unknown := [name for name in body if name not in _FIELDS]:
        raise RefusalError(
            400, f"Unknown field {unknown[0][:80]!r} in the body. Known: {', '.join(_FIELDS)}."
        )
    intent = _intent(body)
    if not isinstance(body.get("params"), dict):
        raise _bad("params", "it must be a JSON object, such as {}")
    if not storing:
        return _Posted(intent, sign(intent, params))
    return _Posted(intent, sign(intent, params), pack(params), _artifact(body), _usage(body))


async def _read(visit: Visit, controls: Controls, *, storing: bool) -> tuple[Decision, _Posted]:
    load, caller = visit.service.load, visit.viewer.own
    body = await read_body(visit.request, load)
    load.buffered_bytes += len(body)
    try:
        posted = await sized(len(body), _parse, body, storing)
    finally:
        load.buffered_bytes -= len(body)
    labels = Labels(caller.scope, posted.intent, None, controls.session, ROUTE, caller.name)
    key = entry_key(caller.scope, posted.signature, controls.session, controls.sample, _CONTEXT)
    return Decision(labels, posted.signature, controls.sample, _CONTEXT, key, PLAIN, Asked(), True), posted


async def _replay_of(entries: list[Entry]) -> Replay:
    return Replay(entries[0], entries[0].content_type, entries[0].body)


async def lookup(visit: Visit) -> web.Response:
    received, service = perf_counter(), visit.service
    controls = _controls(visit, Mode.USE, Mode.ONLY)
    decision, _ = await _read(visit, controls, storing=False)
    key, signature = decision.key, decision.signature
    replay = service.shelf.hot(key, ROUTE) or await service.shelf.load(key, ROUTE, _replay_of)
    if replay is None or not young_enough(replay.created_ms, controls.max_age_ms):
        return json_reply({"hit": False, "signature": signature})

    service.journal.check_room()
    now = now_ms()
    hit = replay.hit(decision, now)
    try:
        await service.journal.append(hit)
    finally:
        service.activity.note(Report("hit", 200, perf_counter() - received, decision, hit, None))
    return json_reply(
        {
            "hit": True,
            "signature": signature,
            "artifact": orjson.Fragment(replay.body),
            "tokensSpent": replay.usage.tokens,
            "stale": is_stale(replay.created_ms, now, service.settings.stale_after_s),
            "createdAt": replay.created_ms,
        }
    )


async def store(visit: Visit) -> web.Response:
    received, service = perf_counter(), visit.service
    if not (service.settings.on_loopback or visit.viewer.trusted):
        raise RefusalError(
            403,
            "This proxy is not on loopback, so storing an artifact needs the admin token or an access token.",
        )
    decision, posted = await _read(visit, _controls(visit, Mode.USE, Mode.REFRESH), storing=True)

    service.journal.check_room()
    now = now_ms()
    miss = Event(new_id(now), now, decision.signature, decision.labels, posted.usage, outcome=Outcome.STORED)
    entry = Entry(
        decision.labels,
        decision.signature,
        decision.sample,
        decision.context,
        decision.form,
        "application/json",
        posted.artifact,
        now,
        miss_id=miss.id,
        params=posted.packed_params if service.settings.keep_params else None,
        asked_us=time_ns() // 1000,
        replaces=True,
        usage=posted.usage,
    )
    try:
        await service.shelf.keep(miss, entry)
    finally:
        service.activity.note(Report("miss", 200, perf_counter() - received, decision, miss, None))
    return json_reply({"signature": decision.signature})


ROUTES = [Route("POST", "/decisions/lookup", lookup), Route("POST", "/decisions/store", store)]
