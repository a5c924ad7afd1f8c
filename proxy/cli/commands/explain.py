"""`runic explain`: says why requests missed, and which rules would make them hit."""

from typing import Any

import click

from proxy.cli import config, options
from proxy.cli.commands.entries import narrow_to_signature, no_entry_error
from proxy.cli.proxy_flags import rule_flags, take_rules
from proxy.cli.terminal import print_json
from proxy.explain.explainer import Explainer, Explanation, Finding
from proxy.explain.suggestions import LISTED, Advice, Spend, Suggestion
from proxy.explain.wording import (
    caveat_lines,
    conclusion_lines,
    describe_nearest,
    describe_offer,
    describe_reason,
    difference_lines,
    explanation_json,
)
from proxy.util.units import counted, printable, show_usd
from storage.interfaces import Store
from storage.records import Filter

CAUTION = "Add a flag to `runic serve` or `runic run` only if what it hides cannot change the answer."


def _format_spend(spend: Spend) -> str:
    return counted(spend.tokens, "token") + (
        f", {show_usd(spend.cost_nano_usd)}" if spend.cost_nano_usd else ""
    )


def _print_suggestion(suggestion: Suggestion) -> None:
    missed, following = Spend.of(suggestion.missed), Spend.of(suggestion.following)
    cause = f"differed only in {printable(', '.join(suggestion.paths) or suggestion.what)}"
    if suggestion.inputs:
        share = f"{suggestion.inputs_repeated:,} of {counted(suggestion.inputs, 'input')}"
        cause = f"held {share} that had been embedded before"
    print(f"{counted(missed.misses, 'miss', 'misses')} {cause}: {_format_spend(missed)}\n  {suggestion.flag}")
    for offer in suggestion.offers:
        if offer.stored or offer.sent:
            print(f"  {describe_offer(offer)}")
    if following.misses:
        print(
            f"  After that, {counted(following.misses, 'later turn')} missed too: {_format_spend(following)}"
        )
    if (lost := suggestion.invalidated).misses:
        stored, hits = counted(lost.misses, "stored answer"), counted(suggestion.invalidated_hits, "hit")
        print(f"  With it, {stored} with {hits} so far would be paid for once more: {_format_spend(lost)}")
    print()


def _print_caveats(found: Advice | Explanation) -> None:
    if notes := caveat_lines(found.extent):
        print("", *notes, sep="\n")


def _print_explanation(explanation: Explanation) -> None:
    found = explanation.comparison
    if explanation.reason is Finding.CONTINUED or not (found.differences or found.other):
        print(describe_reason(explanation))
    else:
        print(f"{describe_nearest(explanation)}:")
        for line in difference_lines(found):
            print(line if line.startswith("  ") else f"\n{line}")
        if sentences := conclusion_lines(found):
            print("", *sentences, sep="\n")
    if explanation.rule:
        print()
        _print_suggestion(explanation.rule)
        print(CAUTION)
    _print_caveats(explanation)


def _print_advice(advice: Advice) -> None:
    for suggestion in advice.suggestions[: 2 * LISTED]:
        _print_suggestion(suggestion)
    searched = counted(advice.extent.searched, "entry", "entries")
    print(
        CAUTION if advice.suggestions else f"Searched {searched}, and found no rule that is safe to advise."
    )
    _print_caveats(advice)


@click.command()
@click.argument("prefix", metavar="[SIGNATURE]", required=False)
@config.nearest_file
@options.reads_store_or_cassette
@options.filters("since", "until", *options.LABELS)
@options.as_json
@rule_flags
async def explain(store: Store, prefix: str | None, where: Filter, as_json: bool, **given: Any) -> None:
    """Show why one request missed or, with no signature, what keeps misses from being hits.

    Rules that are given here, or in runic.toml, are not advised again.
    """
    explainer = Explainer(store, take_rules(given))
    if prefix is None:
        advice = await explainer.advice(where)
        return print_json(advice.json()) if as_json else _print_advice(advice)
    own = await explainer.latest_miss(await narrow_to_signature(store.entries, where, prefix))
    if own is None:
        raise no_entry_error(prefix)
    if as_json:
        return print_json(explanation_json(own))
    if own.parted_at is not None:  # A later turn missed because its conversation's first miss did.
        labels = own.sent.labels
        parted = Filter(labels.scope, session=labels.session, signature=own.parted_at)
        if first := await explainer.latest_miss(parted):
            print(describe_reason(own), "As for that one:\n")
            return _print_explanation(first)
    return _print_explanation(own)
