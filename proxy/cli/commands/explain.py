"""The `runic explain` command."""

import click

from proxy.cli import config, options
from proxy.cli.commands.entries import no_entry, with_signature
from proxy.cli.terminal import print_json
from proxy.explain.advising.advice import Advice
from proxy.explain.advising.tips import Rule, Spend, Suggestion
from proxy.explain.explainer import Explainer
from proxy.explain.explanation import Explanation, Finding
from proxy.explain.replies import explanation_json
from proxy.explain.wording import caveats, lead_in, named, sides, verdict
from proxy.util.units import counted, printable, show_usd
from storage.interfaces import Store
from storage.location import Location
from storage.records import Filter

CAUTION = "Add a flag to `runic serve` or `runic run` only if what it hides cannot change the answer."


def _cost(spend: Spend) -> str:
    return counted(spend.tokens, "token") + (
        f", {show_usd(spend.cost_nano_usd)}" if spend.cost_nano_usd else ""
    )


def _cause(tip: Suggestion | Rule) -> str:
    if isinstance(tip, Suggestion):
        return f"differed only in {', '.join(tip.paths)}"
    if tip.inputs:
        return f"held {tip.inputs_repeated:,} of {counted(tip.inputs, 'input')} that had been embedded before"
    return f"differed only in {printable(tip.what)}"


def _print_tip(tip: Suggestion | Rule) -> None:
    missed, following, lost = Spend.of(tip.missed), Spend.of(tip.following), tip.invalidated
    print(f"{counted(missed.misses, 'miss', 'misses')} {_cause(tip)}: {_cost(missed)}\n  {tip.flag}")
    if following.misses:
        print(f"  After that, {counted(following.misses, 'later turn')} missed too: {_cost(following)}")
    if lost.misses:
        stored = f"{counted(lost.misses, 'stored answer')} with {counted(tip.invalidated_hits, 'hit')} so far"
        print(f"  With it, {stored} would be paid for once more: {_cost(lost)}\n")
    else:
        print("  It costs no existing hits.\n")


def _print_explanation(explanation: Explanation) -> None:
    paths, other = named(explanation) if explanation.reason is not Finding.CONTINUED else ([], [])
    print(f"{lead_in(explanation)}:" if paths or other else verdict(explanation))
    for name, difference in paths + other:
        stored, sent = sides(difference)
        print(f"\n{name}\n  stored  {stored}\n  sent    {sent}")
    if explanation.left_out:
        print(f"\nAnd {counted(explanation.left_out, 'more path')}.")
    if explanation.rule:
        print()
        _print_tip(explanation.rule)
        print(CAUTION)


def _print_advice(advice: Advice) -> None:
    tips: list[Suggestion | Rule] = [*advice.rules, *advice.suggestions]
    for tip in sorted(tips, key=lambda tip: tip.rank):
        _print_tip(tip)
    searched = counted(advice.extent.searched, "entry", "entries")
    nothing = (
        f"Searched {searched}, and found no field or changing text that alone kept a miss from being a hit."
    )
    print(CAUTION if tips else nothing)


@click.command()
@click.argument("prefix", metavar="[SIGNATURE]", required=False)
@config.nearest_file
@options.store
@options.filters("since", "until", *options.LABELS)
@options.as_json
def explain(prefix: str | None, store: Location, where: Filter, as_json: bool) -> None:
    """Show why one request missed or, with no signature, what keeps misses from being hits."""

    async def find(store: Store) -> Advice | list[Explanation]:
        """Of a later turn, also the explanation of its conversation's first miss."""
        explainer = Explainer(store)
        if prefix is None:
            return await explainer.advice(where)
        own = await explainer.latest_miss(await with_signature(store.cache, where, prefix))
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
