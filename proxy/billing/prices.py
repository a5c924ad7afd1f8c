"""Works out the list price of a call whose upstream reports tokens but no dollars."""

from decimal import Decimal

from proxy.dialects.jsontext import Json, as_object, as_objects, as_text
from proxy.dialects.parser import UsageReport
from proxy.upstreams import Price, Upstream
from proxy.util.offload import WorkThread
from storage.records import MAX_COST_NANO_USD, NANO_PER_USD, Usage

_LAYOUTS = (
    ("promptTokenCount", "google", "default"),
    ("completion_tokens", "openai", "chat"),
    ("input_token_details", "openai", "realtime"),  # Transcriptions report as that API does.
    ("input_tokens_details", "openai", "responses"),
    ("output_tokens", "anthropic", "default"),
    ("prompt_tokens", "openai", "embeddings"),
)
"""A field that gives away the layout of a usage object, and the library's names for that layout."""
_on_price_thread = WorkThread("prices")
"""The price table takes a second to import, which must not hold up other callers."""


async def with_list_price(usage: Usage, report: UsageReport, upstream: Upstream, model: str | None) -> Usage:
    """Add the list price to a call's usage, if it has no cost. `model` is the one that was asked for.

    OpenRouter's calls get none, since it tells their cost later.
    """
    if usage.cost_known or upstream.is_openrouter:
        return usage
    given = upstream.prices.get(model or "") or upstream.prices.get(report.model)
    if given and not any(given):
        return usage._replace(list_price_known=True)  # It needs no count, which some APIs never report.
    may_be_listed = upstream.vendor or upstream.url.startswith("https:")
    if not (usage.tokens_known and (given or may_be_listed)):
        return usage
    dollars = await _on_price_thread(_calculate_dollars, report, upstream, model or "", given)
    if dollars is None or dollars * NANO_PER_USD > MAX_COST_NANO_USD:
        return usage
    return usage._replace(list_price_nano_usd=round(dollars * NANO_PER_USD), list_price_known=True)


def _calculate_dollars(
    report: UsageReport, upstream: Upstream, asked: str, given: Price | None
) -> Decimal | None:
    from genai_prices.data_snapshot import get_snapshot

    table, total = get_snapshot(), Decimal()  # The table that the library ships: nothing is fetched.
    price_list = upstream.vendor and upstream.vendor.price_list
    try:
        # Anthropic's totals leave out some of the passes that it lists, such as a compaction.
        for fields in as_objects(report.fields.get("iterations")) or [report.fields]:
            layout, flavor = _layout_of(fields := _with_all_tokens(fields))
            reply = {"usage": fields, "usageMetadata": fields, "response": {"usage": fields}}
            _, counts = table.find_provider(None, layout, None).extract_usage(reply, api_flavor=flavor)
            if given:
                millionths = int(counts.input_tokens) * given.input + int(counts.output_tokens) * given.output
                total += millionths / 10**6
                continue
            provider = table.find_provider(None, price_list, upstream.url)
            names = (as_text(fields.get("model")), report.model, asked)
            models = (provider.find_model(name, all_providers=table.providers) for name in names if name)
            if (model := next(filter(None, models), None)) is None:
                return None
            total += model.calc_price(counts, provider, price_context=_read_tiers(report)).total_price
    except (LookupError, ValueError):
        return None
    return total


def _layout_of(fields: Json) -> tuple[str, str]:
    if "image_tokens" in as_object(fields.get("input_tokens_details")):
        return "openai", "images"
    return next(((a, b) for field, a, b in _LAYOUTS if fields.get(field) is not None), ("", ""))


def _with_all_tokens(fields: Json) -> Json:
    """Count the tokens that only a chat answer's total has: Google's and xAI's reasoning, Mistral's audio."""
    counts = [fields.get(f"{kind}_tokens") for kind in ("total", "prompt", "completion")]
    total, *parts = [count for count in counts if isinstance(count, int)] or [0]
    if len(parts) < 2 or total <= sum(parts):
        return fields
    short = "prompt_tokens" if "prompt_audio_seconds" in fields else "completion_tokens"
    return fields | {short: fields[short] + total - sum(parts)}


def _read_tiers(report: UsageReport) -> Json:
    """Return what picks a dearer or cheaper price than the standard one."""
    tier = report.service_tier or as_text(report.fields.get("serviceTier"))
    return {"service_tier": tier.lower(), "speed": as_text(report.fields.get("speed"))}
