"""Entries as the relay would make them, without a proxy."""

import json
from dataclasses import replace

from proxy.decision.controls import Controls
from proxy.decision.decision import Target, decide
from proxy.decision.params import Recipe
from proxy.decision.scope import Caller
from proxy.dialects import DIALECTS
from storage.memory import MemoryStore
from storage.packing import pack
from tests.records import NOW_MS, miss


def asking(
    body, *, route="chat/completions", upstream="up", query="", scope="key:a", caller=None, **controls
):
    target = Target(upstream, DIALECTS[route], query)
    controls["recipe"] = Recipe(controls.pop("params", None), controls.pop("ignore", ()))
    decision, params = decide(json.dumps(body).encode(), target, Controls(**controls), Caller(scope, caller))
    return decision.unanswered(pack(params), NOW_MS)


async def holding(*entries, store=None, tokens=10):
    """The cache of a store that got these entries, or these bodies, in this order."""
    store = store or MemoryStore()
    entries = [asking(entry) if isinstance(entry, dict) else entry for entry in entries]
    misses = [
        miss(tokens=tokens)._replace(signature=entry.signature, labels=entry.labels) for entry in entries
    ]
    paid = [
        replace(entry, miss_id=event.id, body=b"{}") for entry, event in zip(entries, misses, strict=True)
    ]
    await store.ledger.append(misses, paid)
    return store.cache
