"""What to say when a filter matches no event, so that a slip is not taken for a bill of nothing."""

import difflib
import shlex

from proxy.decision.scope import team_scope
from proxy.util.units import format_moment, printable
from storage.interfaces import Store
from storage.records import Filter, Grouping


async def _values(store: Store, label: str) -> list[str]:
    if label != "scope":
        return [key for key in await store.ledger.totals(Filter(), Grouping(label)) if isinstance(key, str)]
    teams = {team_scope(token.team) for token in await store.tokens.all()}
    return sorted(teams | {info.scope for info in await store.entries.scopes()})


def _meant(typed: str, values: list[str]) -> str | None:
    """The value that is most like it, or else one that it is a part of."""
    known, typed = {each.casefold(): each for each in values if each != typed}, typed.casefold()
    near = difflib.get_close_matches(typed, known, 1) or [each for each in known if typed in each]
    return known[min(near, key=len)] if near else None


async def nothing_matches(store: Store, where: Filter) -> str:
    """One line. It names each filter that no event has, with the value that was probably meant."""
    sentences = []
    for label, value in where.labels().items():
        if not await store.ledger.totals(Filter(**{label: value})):  # type: ignore[arg-type]
            sentences.append(f"No event matches --{label} {shlex.quote(value)}.")
            if meant := _meant(value, await _values(store, label)):
                sentences.append(f"Did you mean --{label} {shlex.quote(meant)}?")
    if not sentences:
        times = {"since": where.since_ms, "until": where.until_ms}
        flags = where.labels() | {name: format_moment(ms) for name, ms in times.items() if ms is not None}
        given = " ".join(f"--{name} {shlex.quote(value)}" for name, value in flags.items())
        sentences.append(f"No event matches {given}." if given else "The ledger has no events yet.")
    return printable(" ".join(sentences))
