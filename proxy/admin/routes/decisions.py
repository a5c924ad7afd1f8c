"""POST /decisions/lookup and /decisions/store: a cache for what the caller's own code makes."""

import json
from time import perf_counter
from typing import NamedTuple

import orjson

from proxy import limits
from proxy.admin.access import Shows
from proxy.admin.request import AdminRequest
from proxy.admin.router import route
from proxy.cache.records import Answer, new_event
from proxy.cache.response import CachedResponse
from proxy.decision.controls import Controls, Mode, check_name, read_controls
from proxy.decision.decision import PLAIN, Decision, Target
from proxy.decision.parsing import refusing_bad_json
from proxy.decision.policy import Plan, Reason
from proxy.decision.signature import canonical, sign
from proxy.dialects import RequestTraits, usage_only
from proxy.dialects.jsontext import Json
from proxy.dialects.request_body import parse_json
from proxy.dialects.usage import read_usage
from proxy.errors import RefusalError
from proxy.http.bodies import read_body
from proxy.relay.reply import JSON, Reply
from proxy.relay.request import Request
from proxy.util.offload import offload_if_large
from proxy.util.units import is_stale, now_ms
from storage.records import MAX_COST_NANO_USD, MAX_TOKENS, NANO_PER_USD, Labels, Outcome, Usage, entry_key

ROUTE = "decisions"
_CONTEXT = canonical({"route": ROUTE}).decode()
"""Part of the stored format. No model route has this name, so none can find an artifact."""
_FIELDS = ("intent", "params", "artifact", "tokensSpent", "costUsd")
_HEADERS = ("X-Runic-Session", "X-Runic-Sample", "X-Runic-Max-Age")


class _Body(NamedTuple):
    intent: str
    signature: str
    params: bytes
    artifact: bytes = b""
    usage: Usage = Usage()


def _read_allowed_controls(request: AdminRequest, *modes: Mode) -> Controls:
    controls = read_controls(request.http.raw_headers)
    unfit = {
        "X-Runic-Params": controls.recipe.explicit is not None,
        "X-Runic-Intent": controls.intent is not None,
        "A rule (X-Runic-Ignore, -Mask, -Rename or -Preset)": bool(controls.recipe.rules),
        "X-Runic-Usage": controls.zero_usage,
        "A cache mode (X-Runic-Cache, Cache-Control or X-OpenRouter-Cache)": controls.mode not in modes,
    }
    for name, sent in unfit.items():
        if sent:
            raise RefusalError(
                400, f"{name} does not apply here, where the body names the decision. Leave it out."
            )
    return controls


def _bad_field(field: str, cause: object) -> RefusalError:
    return RefusalError(400, f"Bad {field} in the body: {cause}.")


def _parse_intent(body: Json) -> str:
    intent = body.get("intent")
    if not isinstance(intent, str):
        raise _bad_field("intent", "it must be a string that names the decision")
    try:
        return check_name(intent)
    except ValueError as error:
        raise _bad_field(
            "intent", "it holds half a character" if isinstance(error, UnicodeError) else error
        ) from None


def _parse_usage(body: Json) -> Usage:
    cost = body.get("costUsd")
    usage = read_usage({"tokens": body.get("tokensSpent"), "cost": cost}, ["tokens"], final=True)
    if not usage.tokens_known:
        raise _bad_field("tokensSpent", f"it must be a whole number from 0 to {MAX_TOKENS}")
    if cost is not None and not usage.cost_known:
        raise _bad_field("costUsd", f"it must be a number from 0 to {MAX_COST_NANO_USD // NANO_PER_USD}")
    return usage


def _parse_artifact(body: Json) -> bytes:
    """Serialise the artifact with its keys in the caller's order, and so not as canonical JSON."""
    if "artifact" not in body:
        raise _bad_field("artifact", "it is missing; any JSON will do, null included")
    text = json.dumps(body["artifact"], ensure_ascii=False, separators=(",", ":"))
    artifact = text.encode(errors="backslashreplace")
    if len(artifact) > limits.MAX_ENTRY_BYTES:
        limit = limits.MAX_ENTRY_BYTES // limits.MIB
        raise RefusalError(
            413, f"The artifact is larger than Runic's limit of {limit} MiB. Store less at once."
        )
    return artifact


def _parse_body(raw_body: bytes, storing: bool) -> _Body:
    with refusing_bad_json("The request body"):
        body = parse_json(raw_body)
        canonical(body | {"params": None})  # The limits hold for the rest too.
        params = canonical(body.get("params"))
    if unknown := [name for name in body if name not in _FIELDS]:
        raise RefusalError(
            400, f"Unknown field {unknown[0][:80]!r} in the body. Known: {', '.join(_FIELDS)}."
        )
    intent = _parse_intent(body)
    if not isinstance(body.get("params"), dict):
        raise _bad_field("params", "it must be a JSON object, such as {}")
    if not storing:
        return _Body(intent, sign(intent, params), params)
    return _Body(intent, sign(intent, params), params, _parse_artifact(body), _parse_usage(body))


async def _read_request(request: AdminRequest, controls: Controls, plan: Plan) -> tuple[Request, _Body]:
    """Read the body, and make of it a request like those that the relay books."""
    received, context, caller = perf_counter(), request.context, request.viewer.own
    body = await read_body(request.http, context.admission)
    with context.admission.holding(len(body)):
        posted = await offload_if_large(len(body), _parse_body, body, plan.skip is Reason.REFRESH)
    labels = Labels(caller.scope, posted.intent, None, controls.session, ROUTE, caller.name)
    key = entry_key(caller.scope, posted.signature, controls.session, controls.sample, _CONTEXT)
    decision = Decision(
        labels, posted.signature, controls.sample, _CONTEXT, key, PLAIN, RequestTraits(), True
    )
    upstream, target = context.settings.default_upstream, Target(None, usage_only(ROUTE), "")
    asked = Request(
        request.http, upstream, ROUTE, target, controls, None, b"", decision, plan, received, posted.params
    )
    if run := context.run or (controls.run and context.named_runs.get(caller.scope, controls.run)):
        run.admit(asked)
    return asked, posted


@route("POST /decisions/lookup", "Lookup", takes="LookupRequest", headers=_HEADERS, shows=Shows.FIGURES)
async def look_up_artifact(request: AdminRequest) -> object:
    """Look for an artifact. A hit is ledgered."""
    context, controls = request.context, _read_allowed_controls(request, Mode.USE, Mode.ON, Mode.ONLY)
    asked, _ = await _read_request(request, controls, Plan(max_age_ms=controls.max_age_ms))
    decision, replayed = asked.decision, await asked.run.replay(asked) if asked.run else None
    found = replayed or await context.cache.look_up(decision, asked.plan)
    if not isinstance(found, CachedResponse):
        return {"hit": False, "signature": decision.signature}

    context.cache.check_room(for_answer=False)
    await context.books.finish(asked, Reply.of_hit(decision, found, in_store=not replayed))
    return {
        "hit": True,
        "signature": decision.signature,
        "artifact": orjson.Fragment(found.body),
        "tokensSpent": found.entry.usage.tokens,
        "stale": is_stale(found.entry.created_ms, now_ms(), request.context.settings.stale_after_s),
        "createdAt": found.entry.created_ms,
    }


@route("POST /decisions/store", "Stored", takes="StoreRequest", headers=_HEADERS[:2], shows=Shows.FIGURES)
async def store_artifact(request: AdminRequest) -> object:
    """Store an artifact, and ledger what it cost."""
    context = request.context
    if not (context.settings.on_loopback or request.viewer.trusted):
        raise RefusalError(
            403,
            "This proxy is not on loopback, so storing an artifact needs the admin token or an access token.",
        )
    controls = _read_allowed_controls(request, Mode.USE, Mode.ON, Mode.REFRESH)
    asked, posted = await _read_request(request, controls, Plan(Reason.REFRESH))
    if asked.run:
        await asked.run.replay(asked)  # A cassette takes note of it, and has no answer that would count.

    context.cache.check_room()
    decision, order = asked.decision, await context.cache.next_order([asked.decision.key])
    answer = Answer(decision, JSON, posted.artifact, posted.params, order, replaces=True)
    miss = new_event(decision, posted.usage)
    miss.outcome = Outcome.STORED
    await context.books.finish(
        asked, Reply(200, JSON, posted.artifact, result="miss", event=miss, answers=[answer])
    )
    return {"signature": decision.signature}
