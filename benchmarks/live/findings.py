"""What one check found. Replies are read here without the proxy's code, which is what is being checked."""

import contextlib
import json
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from benchmarks.live.checks import DROPPED_MAX_TOKENS, Check

Json = dict[str, Any]

_PARTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def parse(text: bytes) -> Json:
    """Amounts keep their digits. Empty if it is no JSON object."""
    with contextlib.suppress(ValueError):
        if isinstance(value := json.loads(text, parse_float=Decimal), dict):
            return value
    return {}


def usage_in(body: bytes) -> Json:
    """Of a plain answer or a stream: the latest value of each figure."""
    usage: Json = {}
    for event in [parse(body), *(parse(line[5:]) for line in body.splitlines() if line.startswith(b"data:"))]:
        holder = event.get("response") or event.get("message") or event
        usage |= {name: value for name, value in (holder.get("usage") or {}).items() if value is not None}
    return usage


def _cost(own: Decimal | None, is_byok: object, details: Json) -> Decimal | None:
    at_provider = details.get("upstream_inference_cost") if is_byok else 0
    return None if own is None or at_provider is None else round(Decimal(own) + at_provider, 9)


@dataclass
class Finding:
    check: Check
    status: int | None = None
    """None if the cap left it out."""
    error: str = ""
    usage: Json = field(default_factory=dict)
    """As the reply showed it."""
    summary: Json = field(default_factory=dict)
    """The ledger's, of this call alone."""
    record: Json = field(default_factory=dict)
    """From GET /generation."""

    @property
    def billed(self) -> bool:
        return self.status is not None and self.status < 300

    @property
    def reply_usd(self) -> Decimal | None:
        return _cost(self.usage.get("cost"), self.usage.get("is_byok"), self.usage.get("cost_details") or {})

    @property
    def record_usd(self) -> Decimal | None:
        return _cost(self.record.get("total_cost"), self.record.get("is_byok"), self.record)

    @property
    def ledger_usd(self) -> Decimal | None:
        known = self.summary.get("misses") and not self.summary["unknownCost"]
        return Decimal(self.summary["costSpentUsd"]) if known else None

    @property
    def problem(self) -> str | None:
        if not self.billed:
            return None if self.status is None else f"status {self.status}: {self.error}"
        if self.summary["misses"] != 1:
            return f"the ledger has {self.summary['misses']} misses for one call"
        if self.check.reports and self.reply_usd is None:
            return "the reply shows no cost"
        if self.reply_usd not in (None, self.ledger_usd):
            return "the ledger's cost is not the reply's"
        if self.ledger_usd is not None and self.record_usd not in (None, self.ledger_usd):
            return "the ledger's cost is not the record's"
        tokens = self.usage.get("total_tokens") or sum(self.usage.get(part, 0) for part in _PARTS)
        if self.check.reports and tokens != self.summary["totalSpent"]:
            return f"the reply shows {tokens} tokens"
        return None

    @property
    def result(self) -> str:
        if self.status is None:
            return f"left out: ${self.check.most_usd} more could pass --max-usd"
        if problem := self.problem:
            return f"FAILED: {problem}"
        if self.ledger_usd is None:
            return "cost still unknown"
        if self.check.dropped and self.record:
            billed = self.record.get("native_tokens_completion")
            return f"ok: billed {billed} of up to {DROPPED_MAX_TOKENS} output tokens"
        return "ok"
