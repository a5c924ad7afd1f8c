"""The `runic explain` command."""

import click

from proxy.cli import config, options
from proxy.cli.commands.entries import no_entry, with_signature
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
from storage.location import Location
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


def _print_advice(advice: Advice) -> None:
    for tip in advice.tips[: 2 * LISTED]:
        _print_tip(tip)
    searched = counted(advice.extent.searched, "entry", "entries")
    print(CAUTION if advice.tips else f"Searched {searched}, and found no rule that is safe to advise.")


@click.command()
@click.argument("prefix", metavar="[SIGNATURE]", required=False)
@config.nearest_file
@options.store
@options.or_cassette
@options.filters("since", "until", *options.LABELS)
@options.as_json
def explain(prefix: str | None, store: Location, where: Filter, as_json: bool) -> None:
    """Show why one request missed or, with no signature, what keeps misses from being hits."""

    async def find(store: Store) -> Advice | list[Explanation]:
        """For a later turn, also explain its conversation's first miss."""
        explainer = Explainer(store)
        if prefix is None:
            return await explainer.advice(where)
        own = await explainer.latest_miss(await with_signature(store.entries, where, prefix))
        if own is None:
            raise no_entry(prefix)
        if as_json or own.parted_at is None:
            return [own]
        labels = own.sent.labels
        first = await explainer.latest_miss(
            Filter(labels.scope, session=labels.session, signature=own.parted_at)
        )
        return [own, first] if first else [own]

    found = options.with_store(store, find)
    if as_json:
        print_json(found.json() if isinstance(found, Advice) else explanation_json(found[0]))
        return
    if isinstance(found, Advice):
        _print_advice(found)
    else:
        for later in found[:-1]:
            print(verdict(later), "As for that one:\n")
        _print_explanation(found[-1])
    if notes := caveats((found if isinstance(found, Advice) else found[-1]).extent):
        print("", *notes, sep="\n")
