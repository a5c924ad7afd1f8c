"""The `runic explain` command."""

from typing import Any

import click

from proxy.cli import config, options
from proxy.cli.commands.entries import no_entry, with_signature
from proxy.cli.proxy_flags import rule_flags, take_rules
from proxy.cli.terminal import print_json
from proxy.explain.advice import LISTED, Advice, Spend, Tip
from proxy.explain.explainer import Explainer, Explanation, Finding
from proxy.explain.wording import (
    both_values,
    caveats,
    conclusion,
    difference_lines,
    explanation_json,
    lead_in,
    verdict,
)
from proxy.util.units import counted, printable, show_usd
from storage.interfaces import Store
from storage.records import Filter

CAUTION = "Add a flag to `runic serve` or `runic run` only if what it hides cannot change the answer."


def _cost(spend: Spend) -> str:
    return counted(spend.tokens, "token") + (
        f", {show_usd(spend.cost_nano_usd)}" if spend.cost_nano_usd else ""
    )


def _print_tip(tip: Tip) -> None:
    missed, following, lost = Spend.of(tip.missed), Spend.of(tip.following), tip.invalidated
    cause = f"differed only in {printable(', '.join(tip.paths) or tip.what)}"
    if tip.inputs:
        cause = (
            f"held {tip.inputs_repeated:,} of {counted(tip.inputs, 'input')} that had been embedded before"
        )
    print(f"{counted(missed.misses, 'miss', 'misses')} {cause}: {_cost(missed)}\n  {tip.flag}")
    for offer in tip.offers:
        if offer.stored or offer.sent:
            print(f"  {both_values(offer)}")
    if following.misses:
        print(f"  After that, {counted(following.misses, 'later turn')} missed too: {_cost(following)}")
    if lost.misses:
        stored = f"{counted(lost.misses, 'stored answer')} with {counted(tip.invalidated_hits, 'hit')} so far"
        print(f"  With it, {stored} would be paid for once more: {_cost(lost)}")
    print()


def _print_caveats(found: Advice | Explanation) -> None:
    if notes := caveats(found.extent):
        print("", *notes, sep="\n")


def _print_explanation(explanation: Explanation) -> None:
    found = explanation.comparison
    if explanation.reason is Finding.CONTINUED or not (found.differences or found.other):
        print(verdict(explanation))
    else:
        print(f"{lead_in(explanation)}:")
        for line in difference_lines(found):
            print(line if line.startswith("  ") else f"\n{line}")
        if sentences := conclusion(found):
            print("", *sentences, sep="\n")
    if explanation.rule:
        print()
        _print_tip(explanation.rule)
        print(CAUTION)
    _print_caveats(explanation)


def _print_advice(advice: Advice) -> None:
    for tip in advice.tips[: 2 * LISTED]:
        _print_tip(tip)
    searched = counted(advice.extent.searched, "entry", "entries")
    print(CAUTION if advice.tips else f"Searched {searched}, and found no rule that is safe to advise.")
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
    own = await explainer.latest_miss(await with_signature(store.entries, where, prefix))
    if own is None:
        raise no_entry(prefix)
    if as_json:
        return print_json(explanation_json(own))
    if own.parted_at is not None:  # A later turn missed because its conversation's first miss did.
        labels = own.sent.labels
        parted = Filter(labels.scope, session=labels.session, signature=own.parted_at)
        if first := await explainer.latest_miss(parted):
            print(verdict(own), "As for that one:\n")
            return _print_explanation(first)
    return _print_explanation(own)
