"""Writes the summary that a run prints when its command has ended."""

import shlex
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from proxy.dialects.jsontext import Json
from proxy.explain.run_diff import describe_divergence, describe_rest
from proxy.reports.summary import footnotes
from proxy.util.prose import print_prose
from proxy.util.units import counted, show_spend
from storage.records import Totals

LISTED = 10
EARLIER_RUNS = 20
"""How many runs of the command are looked through for one to compare with."""

NO_REQUESTS = (
    "no request reached the proxy. If the code sets its own URL, change that line to read the variable:",
    '  Python      base_url=os.environ.get("RUNIC_BASE_URL", "https://openrouter.ai/api/v1")',
    '  JavaScript  baseURL: process.env.RUNIC_BASE_URL ?? "https://openrouter.ai/api/v1"',
)
TRY_INTERCEPT = "or leave the code as it is, and add --intercept."


def say(*lines: str) -> None:
    """Write to standard error, since standard output belongs to the command."""
    print_prose(*(f"runic: {line}" for line in lines), file=sys.stderr)


def format_counts(items: Counter[str]) -> Iterator[str]:
    for item, times in list(items.items())[:LISTED]:
        yield f"  {item}" + (f" ({times} times)" if times > 1 else "")
    if len(items) > LISTED:
        yield f"  and {len(items) - LISTED} more"


def choose_earlier(run: Json, earlier: Sequence[Json]) -> Json | None:
    """Pick the run to compare with: the newest with the same forks and session, or else one that it left.

    A run that made no calls is passed over, and so is an offline one that failed.
    """
    forks = _forks_of(run)
    for shared in reversed(range(len(forks) + 1)):
        for each in earlier:
            failed_offline = each["options"].get("offline") and each["exitStatus"]
            if _forks_of(each) == forks[:shared] and each["hits"] + each["misses"] and not failed_offline:
                return each
    return None


def _forks_of(run: Json) -> list[Any]:
    return list(run["options"].get("forks", ()))


@dataclass
class Receipt:
    """Collects what a run spent, saved and was refused, and words it."""

    name: str
    totals: Totals = Totals()  # noqa: RUF009
    hits_under_rules: int = 0
    replayed: int = 0
    """Replies from a cassette that are not hits, such as errors."""
    unanswered: Counter[str] = field(default_factory=Counter)
    """The refusals of requests that had no stored answer and could not be sent."""
    over_budget: bool = False
    server: str | None = None
    diff: Json | None = None
    """Against the run before it."""

    @property
    def may_have_parted(self) -> bool:
        """Whether some request went without a stored answer. Otherwise there is nothing to explain."""
        return bool(self.totals.misses or self.unanswered or self.over_budget)

    def lines(self, *, offline: bool) -> Iterator[str]:
        totals = self.totals
        spent = show_spend(totals.tokens_spent, totals.spent_nano_usd, totals.list_price_spent_nano_usd)
        saved = show_spend(totals.tokens_saved, totals.saved_nano_usd, totals.list_price_saved_nano_usd)
        misses, hits = counted(totals.misses, "miss", "misses"), counted(totals.hits, "hit")
        ruled = f", {self.hits_under_rules:,} under a rule," * bool(self.hits_under_rules)
        yield f"run {self.name}: {misses} spent {spent}; {hits}{ruled} saved {saved}."
        yield from footnotes(totals)
        if self.replayed:
            yield f"replayed {counted(self.replayed, 'other reply', 'other replies')} from the cassette."
        if self.over_budget:
            yield "its --budget stopped it: misses got 402. Run it again to go on, since what it got is kept."
        if offline and self.unanswered:
            yield f"{counted(self.unanswered.total(), 'request')} had no recorded answer:"
            yield from format_counts(self.unanswered)
        if self.diff:
            yield from self._parting_lines(self.diff, offline)
        if offline and self.unanswered:
            yield "if the change is meant, run it once without --offline to record it."

    def _parting_lines(self, diff: Json, offline: bool) -> Iterator[str]:
        earlier = diff["a"]["name"]
        for parting in diff["partings"][:1]:
            headline, *details = describe_divergence(parting)
            yield f"it first parted from run {earlier} {headline}"
            yield from (f"  {line}" for line in details)
        if others := len(diff["partings"][1:]) + diff["partingsLeftOut"]:
            names = shlex.join((earlier if earlier != self.name else diff["a"]["id"], self.name))
            command = f"runic runs diff {names}" + f" --server {self.server} --key-env NAME" * bool(
                self.server
            )
            yield f"{counted(others, 'more conversation')} parted; `{command}` shows all."
        if offline and diff["unreached"]["calls"]:
            yield f"the rest of run {earlier} was {describe_rest(diff['unreached'])}, a preview of the bill."
