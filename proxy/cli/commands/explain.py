"""runic explain"""

from typing import Annotated

import typer

from proxy.cli import options
from proxy.cli.commands.entries import SIGNATURE_HELP, no_entry, with_signature
from proxy.cli.terminal import print_json
from proxy.explain.nearest import Explanation, explain_decision
from proxy.explain.suggestions import Advice, suggest
from proxy.explain.wording import caveats, counted, named, sides, verdict
from proxy.util.units import show_usd
from storage.interfaces import Store

app = typer.Typer()


def _print_explanation(explanation: Explanation) -> None:
    paths, other = named(explanation)
    print(verdict(explanation) + (":" if paths or other else ""))
    for name, difference in paths + other:
        stored, sent = sides(difference)
        print(f"\n{name}\n  stored  {stored}\n  sent    {sent}")
    if explanation.left_out:
        print(f"\nAnd {counted(explanation.left_out, 'more path', 'more paths')}.")


def _print_advice(advice: Advice) -> None:
    for found in advice.suggestions:
        cost = f", {show_usd(found.cost_nano_usd)}" if found.cost_nano_usd else ""
        misses, tokens = counted(found.misses, "miss", "misses"), counted(found.tokens, "token", "tokens")
        print(f"{misses} differed only in {', '.join(found.paths)}: {tokens}{cost}\n  {found.flag}\n")
    if advice.suggestions:
        print("Add a flag to `runic serve` or `runic run` only if its fields cannot change the answer.")
    else:
        searched = counted(advice.extent.searched, "entry", "entries")
        print(f"Searched {searched}, and found no field that alone kept a miss from being a hit.")


@app.command()
def explain(
    signature: Annotated[str | None, typer.Argument(help=SIGNATURE_HELP)] = None,
    store: options.StoreOption = None,
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    intent: options.IntentOption = None,
    model: options.ModelOption = None,
    session: options.SessionOption = None,
    caller: options.CallerOption = None,
    scope: options.ScopeOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Show why one request missed or, with no signature, what keeps misses from being hits."""
    where = options.filter_of(
        since=since, until=until, intent=intent, model=model, session=session, caller=caller, scope=scope
    )

    async def find(store: Store) -> Explanation | Advice:
        if signature is None:
            return await suggest(store.cache, where)
        explanation = await explain_decision(store.cache, await with_signature(store.cache, where, signature))
        if explanation is None:
            raise no_entry(signature)
        return explanation

    found = options.with_store(store, find)
    if as_json:
        print_json(found.json())
        return
    if isinstance(found, Advice):
        _print_advice(found)
    else:
        _print_explanation(found)
    if notes := caveats(found.extent):
        print("", *notes, sep="\n")
