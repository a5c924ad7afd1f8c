"""What a run says when its command has ended."""

from collections import Counter
from collections.abc import Iterator

from proxy.observe.activity import Report
from proxy.reports.summary import unknowns
from proxy.run.recorder import Recorder
from proxy.util.units import counted, show_usd
from storage.records import Totals

LISTED = 10

NO_REQUESTS = (
    "no request reached the proxy. If the code sets its own URL, change that line to read the variable:",
    '  Python      base_url=os.environ.get("RUNIC_BASE_URL", "https://openrouter.ai/api/v1")',
    '  JavaScript  baseURL: process.env.RUNIC_BASE_URL ?? "https://openrouter.ai/api/v1"',
)
TRY_INTERCEPT = "or leave the code as it is, and add --intercept."


class RunTotals:
    """This run's own events, whoever else is using the store."""

    def __init__(self) -> None:
        self.totals = Totals()
        self.repeated_misses: set[bytes] = set()

    def count(self, reports: list[Report]) -> None:
        events = [report.event for report in reports if report.event]
        self.totals += Totals.sum(map(Totals.of, events))
        self.repeated_misses.update(event.miss_id for event in events if event.miss_id)


def listed(items: Counter[str]) -> Iterator[str]:
    for item, times in list(items.items())[:LISTED]:
        yield f"  {item}" + (f" ({times} times)" if times > 1 else "")
    if len(items) > LISTED:
        yield f"  and {len(items) - LISTED} more"


def _amount(tokens: int, nano_usd: int) -> str:
    return f"{counted(tokens, 'token')} ({show_usd(nano_usd)})"


def spending(totals: Totals, recorder: Recorder) -> Iterator[str]:
    spent = _amount(totals.tokens_spent, totals.spent_nano_usd)
    saved = _amount(totals.tokens_saved, totals.saved_nano_usd)
    misses, hits = counted(totals.misses, "miss", "misses"), counted(totals.hits, "hit")
    yield f"{misses} spent {spent}; {hits} saved {saved}."
    if totals.inputs_reused:
        share = _amount(totals.apportioned_tokens_saved, totals.apportioned_saved_nano_usd)
        yield f"{counted(totals.inputs_reused, 'reused input')} saved {share} more, apportioned by length."
    if totals.unknown_usage or totals.unknown_cost:
        yield unknowns(totals)
    if played := recorder.player.played:
        yield f"replayed {counted(played, 'other reply', 'other replies')} from the cassette."
    if recorder.repeats:
        yield (
            f"{counted(recorder.repeats, 'answer was a repeat', 'answers were repeats')} within this run. "
            "For a different answer each time, add --repeats fresh."
        )
