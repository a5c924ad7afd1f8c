"""Entries as the relay would make them, without a proxy."""

import json
from dataclasses import replace

import orjson

from proxy.decision.controls import Controls
from proxy.decision.decision import Target, decide
from proxy.decision.params import Recipe
from proxy.decision.policy import Ban, Reason
from proxy.decision.scope import Caller
from proxy.dialects import DIALECTS
from proxy.explain.explainer import Explainer
from proxy.explain.refusals import Refusals
from proxy.explain.wording import explanation_json
from proxy.util.rules import Rules
from storage.memory import MemoryStore
from storage.packing import pack
from storage.records import Filter
from tests.client import question
from tests.records import NOW_MS, miss


def deciding(
    body, *, route="chat/completions", upstream="up", query="", scope="key:a", caller=None, **controls
):
    target = Target(upstream, DIALECTS[route], query)
    rules = controls.pop("rules", Rules()) + Rules(controls.pop("ignore", ()))
    controls["recipe"] = Recipe(controls.pop("params", None), rules)
    return decide(json.dumps(body).encode(), target, Controls(**controls), Caller(scope, caller))


def asking(body, **controls):
    decision, params = deciding(body, **controls)
    return replace(decision.entry("", b"", NOW_MS, params), alias=None, names=decision.names)


def chat(*texts, system=None, **fields):
    turns = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
    return question(**fields) | {"messages": [{"role": "system", "content": system}] * bool(system) + turns}


async def holding(*entries, store=None, tokens=10):
    """A store that got these entries, or these bodies, in this order."""
    store = store or MemoryStore()
    entries = [asking(entry) if isinstance(entry, dict) else entry for entry in entries]
    misses = [
        replace(miss(tokens=tokens), signature=entry.signature, labels=entry.labels) for entry in entries
    ]
    paid = [
        replace(entry, miss_id=event.id, body=entry.body or b"{}")
        for entry, event in zip(entries, misses, strict=True)
    ]
    await store.append(misses, paid)
    return store


async def explained(store, sent):
    """The reply of /explain/{signature} for a request that was just refused."""
    sent = asking(sent) if isinstance(sent, dict) else sent
    sent = replace(sent, created_ms=NOW_MS + 1, params=pack(sent.params_text))
    where = Filter(scope=sent.labels.scope, caller=sent.labels.caller, signature=sent.signature)
    return json.loads(orjson.dumps(explanation_json(await Explainer(store).latest_miss(where, [sent]))))


async def refusal(store, body, **controls):
    """What a 412 says of the cause."""
    refusals = store if isinstance(store, Refusals) else Refusals(Explainer(store))
    error = await refusals.refuse(*deciding(body, **controls), Ban.OFFLINE, Reason.NEW, may_quote=True)
    return error.message.partition("offline. ")[2]


async def advised(*entries, store=None):
    return await Explainer(await holding(*entries, store=store)).advice(Filter())
