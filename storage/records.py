"""The values that every store keeps and returns."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from enum import StrEnum
from operator import attrgetter
from typing import NamedTuple

import orjson

MAX_TOKENS = 10**9
NANO_PER_USD = 10**9
MAX_COST_NANO_USD = 10_000 * NANO_PER_USD
TEAM_PREFIX = "team:"
DEFAULT_UPSTREAM = "default"


class Outcome(StrEnum):
    """What became of a paid answer. The first member that applies is the one."""

    BYPASSED = "bypassed"
    ABANDONED = "abandoned"
    TOO_LARGE = "too-large"
    ERROR = "error"
    INCOMPLETE = "incomplete"
    FILTERED = "filtered"
    EMPTY = "empty"
    BROKEN_JSON = "broken-json"
    OFF_SCHEMA = "off-schema"
    TRUNCATED = "truncated"
    STORED = "stored"
    SETTLED = "settled"
    """No answer's outcome: the event completes the numbers of the miss that it refers to."""


class Usage(NamedTuple):
    """Reported numbers. One that was not reported is 0 and not known."""

    tokens: int = 0
    cost_nano_usd: int = 0
    tokens_known: bool = False
    cost_known: bool = False
    list_price_nano_usd: int = 0
    """The reported tokens at a published price, where no cost was reported. Never added to a cost."""
    list_price_known: bool = False

    def settled(self, lacked: "Usage") -> "Usage":
        """Add what a settlement reported to these numbers."""
        return self._replace(
            tokens=self.tokens + lacked.tokens,
            cost_nano_usd=self.cost_nano_usd + lacked.cost_nano_usd,
            tokens_known=self.tokens_known or lacked.tokens_known,
            cost_known=self.cost_known or lacked.cost_known,
        )


class Labels(NamedTuple):
    """Whose an event or an entry is, and what reports group it by."""

    scope: str
    intent: str
    model: str | None
    session: str
    route: str
    caller: str | None = None
    upstream: str = DEFAULT_UPSTREAM
    run: str | None = None
    """The run's name, which several runs may share."""
    run_id: str | None = None

    def digest(self) -> bytes:
        """Identify these labels in a store. Labels that formats 1 and 2 could hold keep their digest."""
        hashed = self[:6] if self[6:] == (DEFAULT_UPSTREAM, None, None) else tuple(self)
        return hashlib.sha256(orjson.dumps(hashed)).digest()[:16]


class Share(NamedTuple):
    """A part of one call's reported usage, apportioned to some of its inputs by their length."""

    tokens: int = 0
    cost_nano_usd: int = 0


BAD_OUTCOMES = tuple(o for o in Outcome if o not in (Outcome.BYPASSED, Outcome.STORED, Outcome.SETTLED))
NO_SHARE = Share()


@dataclass(slots=True, unsafe_hash=True)
class Event:
    """One line of the ledger: a miss if it has an outcome, else a hit that repeats its miss's numbers.

    Treat it as frozen. It is not declared so only because frozen dataclasses are slow to build.
    """

    id: bytes
    timestamp_ms: int
    signature: str
    labels: Labels
    usage: Usage
    upstream_ms: int = 0
    miss_id: bytes | None = None
    outcome: Outcome | None = None
    generation_id: str | None = None
    reason: str | None = None
    """Why a miss was not a hit."""
    judged: Outcome | None = None
    """The outcome that a bypassed answer would have had."""
    inputs_reused: int = 0
    apportioned: Share = NO_SHARE
    """What the reused inputs saved."""
    renamed: bool = False
    """Whether a hit's answer was rewritten with the request's own names."""
    masked: bool = False
    """Whether a hit's request differed from the stored one in masked text."""
    job: str | None = None
    """The path at which the job that a miss started is polled."""

    @property
    def kind(self) -> str:
        return "hit" if self.outcome is None else "miss"

    def settlement(self, id_: bytes, found: Usage) -> "Event":
        """Make the event that completes this miss: at its time and labels, with what it lacked of `found`."""
        had = self.usage
        lacked = Usage(
            0 if had.tokens_known else max(0, found.tokens - had.tokens),
            0 if had.cost_known else max(0, found.cost_nano_usd - had.cost_nano_usd),
            found.tokens_known and not had.tokens_known,
            found.cost_known and not had.cost_known,
            list_price_known=had.list_price_known,
        )
        return Event(
            id_,
            self.timestamp_ms,
            self.signature,
            self.labels,
            lacked,
            0,
            self.id,
            Outcome.SETTLED,
            self.generation_id,
        )


def entry_key(scope: str, signature: str, session: str, sample: int, context: str) -> bytes:
    """Hash all that must match, but for the form. Part of the stored format."""
    return hashlib.sha256(orjson.dumps((scope, signature, session, sample, context))).digest()


class Alias(NamedTuple):
    """The key of an entry's request under some rules. It is derived, and is erased with its entry."""

    key: bytes
    entry_key: bytes
    sample: int
    hidden: str
    """What the rules hid of the entry's request, as text that the store does not read."""
    position: int = 0
    """The entry's position."""


class EntryRef(NamedTuple):
    """Identifies one answer, as opposed to those that had its key before or after it."""

    key: bytes
    form: str
    created_ms: int
    miss_id: bytes | None


@dataclass(slots=True)
class Entry:
    """One form of one stored answer. Treat it as frozen, like an `Event`.

    Of two entries with one key and form the first stays, unless the second `replaces`: that removes every
    form that was asked for before it, and keeps out any that was asked for before it and arrives later.
    """

    labels: Labels
    signature: str
    sample: int
    context: str
    """Whatever else must match, as text that the store does not read."""
    form: str
    content_type: str
    body: bytes
    created_ms: int
    generation_id: str | None = None
    miss_id: bytes | None = None
    params: bytes | None = None
    """The params packed by `storage.packing`, for holding in memory. A store gives `params_text` instead."""
    write_order: int = 0
    """Orders the calls for one key by when they were asked. See `ServingStore.next_order`."""
    replaces: bool = False

    # Filled in on reading. The numbers come from the ledger, which alone holds them.
    usage: Usage = Usage()  # noqa: RUF009
    upstream_ms: int = 0
    position: int = 0
    """Rises in the order of storing."""

    _: KW_ONLY
    params_text: bytes | None = None
    """The params as canonical JSON, which a store takes in place of `params`, and gives if asked."""
    names: tuple[str, ...] = ()
    """The names that renames left out of the signature, as the answer has them."""
    share: Share | None = None
    """This answer's part of the miss's usage, if it answers one input of a batch."""
    batch_inputs: int = 0
    """How many inputs that batch had."""
    literal_signature: str | None = None
    """The signature of the request with no rule applied, if that differs from `signature`."""
    rules: str | None = None
    """The rules that it was asked under, as text that the store does not read."""
    alias: Alias | None = None
    """Stored with the entry, and not read back with it."""
    outdated: bool = False
    """Whether it is to be replaced at its next use, since the upstream has forgotten the id that it holds."""
    run_only: bool = False
    """Set on reading if only the steps of runs hold it. Such an entry is never served."""

    key: bytes = field(init=False, repr=False)

    def __post_init__(self) -> None:
        signature = self.literal_signature or self.signature
        self.key = entry_key(self.labels.scope, signature, self.labels.session, self.sample, self.context)

    @property
    def ref(self) -> EntryRef:
        return EntryRef(self.key, self.form, self.created_ms, self.miss_id)

    @property
    def keyed_by_rules(self) -> bool:
        """Whether it is from format 1 or 2, in which rules were part of the key."""
        return any(marker in self.context for marker in RULE_MARKERS)

    @property
    def size(self) -> int:
        """The bytes of text that it holds in memory."""
        return len(self.body) + len(self.params or b"") + len(self.params_text or b"")


RULE_MARKERS = ('"mask":[', '"rename":[', '"ignore":[')
"""What the context holds of an entry that format 1 or 2 keyed under rules."""


@dataclass(frozen=True, slots=True)
class Filter:
    """Selects events or entries. None matches anything; `since_ms` is inclusive and `until_ms` is not."""

    scope: str | None = None
    intent: str | None = None
    model: str | None = None
    session: str | None = None
    caller: str | None = None
    signature: str | None = None
    since_ms: int | None = None
    until_ms: int | None = None
    route: str | None = None
    upstream: str | None = None
    run: str | None = None
    run_id: str | None = None
    signature_prefix: str | None = None
    """In lower-case hex digits."""
    signatures: Collection[str] | None = None
    miss_ids: Collection[bytes] | None = None
    """These misses, with their entries, hits and settlements."""

    # For entries alone.
    positions: Collection[int] | None = None
    keyed_by_rules: bool = False
    run_texts: bool = False
    """Also select the entries that are `run_only`."""
    step_ids: Collection[bytes] = ()
    """For a delete: also erase the differences of these steps."""
    command_ids: Collection[str] = ()
    """For a delete: also erase the commands of the runs with these ids."""

    # For events alone.
    kind: str | None = None
    outcome: Outcome | None = None
    judged: Collection[Outcome] | None = None
    """The bypassed misses that were judged so, with their settlements."""

    @property
    def picks_entries(self) -> bool:
        """Whether it asks for something that only entries have, and steps do not."""
        return self.keyed_by_rules or self.positions is not None or self.miss_ids is not None

    @property
    def is_time_span(self) -> bool:
        """Whether it selects by time alone, or selects everything."""
        return replace(self, since_ms=None, until_ms=None, run_texts=False) == ALL

    def labels(self) -> dict[str, str]:
        """Return the labels that are filtered on, by name."""
        return {name: value for name in Labels._fields if (value := getattr(self, name)) is not None}

    def matches(self, labels: Labels, signature: str, time_ms: int) -> bool:
        """Test what events, entries and steps have in common."""
        return (
            all(getattr(labels, name) == value for name, value in self.labels().items())
            and self.signature in (None, signature)
            and signature.startswith(self.signature_prefix or "")
            and _is_among(signature, self.signatures)
            and self.matches_time(time_ms)
        )

    def matches_time(self, time_ms: int) -> bool:
        return (self.since_ms or 0) <= time_ms and (self.until_ms is None or time_ms < self.until_ms)

    def matches_entry(self, entry: Entry) -> bool:
        return (
            (self.run_texts or not entry.run_only)
            and (not self.keyed_by_rules or entry.keyed_by_rules)
            and _is_among(entry.position, self.positions)
            and _is_among(entry.miss_id, self.miss_ids)
            and self.matches(entry.labels, entry.signature, entry.created_ms)
        )

    def matches_event(self, event: Event, miss: Event | None = None) -> bool:
        """Test an event. For a settlement, `miss` is the miss that it completes."""
        return (
            self.kind in (None, event.kind)
            and self.outcome in (None, event.outcome)
            and _is_among((miss or event).judged, self.judged)
            and _is_among(event.miss_id or event.id, self.miss_ids)
            and self.matches(event.labels, event.signature, event.timestamp_ms)
        )


ALL = Filter()


def _is_among(value: object, wanted: Collection[object] | None) -> bool:
    return wanted is None or value in wanted


class Grouping(StrEnum):
    """What totals can be split by."""

    INTENT = "intent"
    MODEL = "model"
    SESSION = "session"
    CALLER = "caller"
    OUTCOME = "outcome"
    """A settlement counts under the outcome of the miss that it completes."""
    DAY = "day"
    HOUR = "hour"
    TEAM = "team"
    ROUTE = "route"
    MONTH = "month"
    UPSTREAM = "upstream"
    RUN = "run"


HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS
BUCKET_MS = {Grouping.DAY: DAY_MS, Grouping.HOUR: HOUR_MS}

GroupKey = str | int | None
"""A label, a team or an outcome; for a month, a day or an hour, its first millisecond."""


def team_of(scope: str) -> str | None:
    return scope.removeprefix(TEAM_PREFIX) if scope.startswith(TEAM_PREFIX) else None


@dataclass(frozen=True, slots=True)
class Totals:
    """The sums of some events."""

    hits: int = 0
    misses: int = 0
    tokens_spent: int = 0
    tokens_saved: int = 0
    spent_nano_usd: int = 0
    saved_nano_usd: int = 0
    unknown_usage: int = 0
    unknown_cost: int = 0
    upstream_ms_spent: int = 0
    upstream_ms_saved: int = 0
    inputs_reused: int = 0
    apportioned_tokens_saved: int = 0
    apportioned_saved_nano_usd: int = 0
    settlements: int = 0
    list_price_spent_nano_usd: int = 0
    list_price_saved_nano_usd: int = 0
    unpriced: int = 0
    """Misses with neither a reported cost nor a list price."""
    unpriced_hits: int = 0
    unknown_saved_usage: int = 0
    unknown_saved_cost: int = 0

    @staticmethod
    def of(event: Event) -> "Totals":
        usage, settles = event.usage, event.outcome is Outcome.SETTLED
        sums = Sums(
            events=1,
            tokens=usage.tokens,
            cost=usage.cost_nano_usd,
            unknown_usage=int(not usage.tokens_known),
            unknown_cost=int(not usage.cost_known),
            upstream_ms=event.upstream_ms,
            inputs_reused=event.inputs_reused,
            apportioned_tokens=event.apportioned.tokens,
            apportioned_cost=event.apportioned.cost_nano_usd,
            list_price=usage.list_price_nano_usd,
            priced=int(usage.list_price_known and usage.cost_known == settles),
        )
        return sums.as_totals("settlement" if settles else event.kind)

    @staticmethod
    def sum(parts: Iterable["Totals"]) -> "Totals":
        return Totals(*map(sum, zip(*map(_numbers_of, parts), strict=True)))

    def __add__(self, other: "Totals") -> "Totals":
        return Totals.sum((self, other))

    @property
    def events(self) -> int:
        return self.hits + self.misses + self.settlements


_numbers_of = attrgetter(*(part.name for part in fields(Totals)))


class Sums(NamedTuple):
    """The numbers of some events of one kind, added up. The SQL stores keep these, under the same names."""

    events: int
    tokens: int
    cost: int
    unknown_usage: int
    unknown_cost: int
    upstream_ms: int
    inputs_reused: int
    apportioned_tokens: int
    apportioned_cost: int
    list_price: int
    priced: int
    """Events with a list price and no cost. For settlements, those that gave such a miss its cost."""

    def as_totals(self, kind: str) -> Totals:
        """Book the sums as those of hits, of misses or of settlements."""
        if kind == "settlement":  # Each number that a settlement knows is one that its miss lacked.
            return Totals(
                settlements=self.events,
                tokens_spent=self.tokens,
                spent_nano_usd=self.cost,
                unknown_usage=self.unknown_usage - self.events,
                unknown_cost=self.unknown_cost - self.events,
                unpriced=self.unknown_cost - self.events + self.priced,
            )
        reuse = {
            "inputs_reused": self.inputs_reused,
            "apportioned_tokens_saved": self.apportioned_tokens,
            "apportioned_saved_nano_usd": self.apportioned_cost,
        }
        if kind == "hit":
            return Totals(
                hits=self.events,
                tokens_saved=self.tokens,
                saved_nano_usd=self.cost,
                list_price_saved_nano_usd=self.list_price,
                unknown_saved_usage=self.unknown_usage,
                unknown_saved_cost=self.unknown_cost,
                unpriced_hits=self.unknown_cost - self.priced,
                upstream_ms_saved=self.upstream_ms,
                **reuse,
            )
        return Totals(
            misses=self.events,
            tokens_spent=self.tokens,
            spent_nano_usd=self.cost,
            list_price_spent_nano_usd=self.list_price,
            unknown_usage=self.unknown_usage,
            unknown_cost=self.unknown_cost,
            unpriced=self.unknown_cost - self.priced,
            upstream_ms_spent=self.upstream_ms,
            **reuse,
        )


class Spent(NamedTuple):
    """What counts against a budget."""

    nano_usd: int = 0
    """Reported costs and list prices together."""
    unknown_cost: int = 0
    """Misses that have neither."""

    @staticmethod
    def of(totals: Totals) -> "Spent":
        return Spent(totals.spent_nano_usd + totals.list_price_spent_nano_usd, totals.unpriced)


@dataclass(slots=True)
class Step:
    """One request of a run, and the reply that it got. Its text is in entries, which steps share."""

    id: bytes
    """Its event's id, if it has an event."""
    timestamp_ms: int
    labels: Labels
    signature: str
    status: int
    number: int = 0
    """From 1. Writing 0 asks the store for the run's next."""
    sample: int = 0
    form: str = ""
    result: str = ""
    """How it was answered, such as `hit`, `miss` or `refused`."""
    broken: bool = False
    """Whether the reply was cut off."""
    event: Event | None = None
    sources: tuple[EntryRef, ...] = ()
    """The entries that hold its request and reply, in order. By default, those of `entries`."""
    entries: tuple[Entry, ...] = ()
    """On writing, the text of the sources that the store may lack, which it then keeps as `run_only`.

    A hit gives none. On reading, all the sources that are left, even if a refresh has replaced them.
    """
    differences: str = ""
    """The hidden values in which the request differed from its entry's. They are erased with that entry."""
    erased: bool = False
    """Set on reading if any of its sources is gone."""

    def __post_init__(self) -> None:
        self.sources = self.sources or tuple(entry.ref for entry in self.entries)


@dataclass(frozen=True, slots=True)
class Run:
    """One execution of a program, or the requests that were labelled as one."""

    id: str
    name: str
    started_ms: int
    command: tuple[str, ...] = ()
    """It may hold a prompt, so it is erased for good with the last of its steps' text, if not before."""
    options: str = "{}"
    """What it ran under, as JSON that the store does not read."""
    exit_status: int | None = None
    ended_ms: int | None = None

    # Filled in on reading. The last two count only what the reader's filter selects.
    position: int = 0
    steps: int = 0
    totals: Totals = Totals()


def scoped_run_id(scope: str, name: str) -> str:
    """Make the id of a run that a caller named, so that no other scope can join it."""
    return hashlib.sha256(orjson.dumps((scope, name))).hexdigest()[:24]


class ScopeInfo(NamedTuple):
    """A scope that has entries."""

    scope: str
    entries: int
    newest_ms: int


class CompactionResult(NamedTuple):
    repacked: int = 0
    """How many entries were rewritten."""
    bytes_before: int = 0
    bytes_after: int = 0


class Removals(NamedTuple):
    """What has changed among the entries since a cursor, and the cursor to go on from."""

    cursor: int
    keys: list[bytes] | None
    """The keys whose entries changed. None: too many to list, so assume that all did."""
    deletes: Sequence[Filter] = ()
    """The filters of deletes, for entries that another process has yet to write."""


class Budget(NamedTuple):
    """What may be spent in a window of time."""

    nano_usd: int
    window_s: int


class CalendarBudget(Budget):
    """A budget for each UTC day, week or month. Its window is the period's greatest length."""

    __slots__ = ()


CALENDAR_WINDOWS_S = {"day": 86_400, "week": 7 * 86_400, "month": 31 * 86_400}


class AccessToken(NamedTuple):
    """What is kept of a team member's token. The token itself is not."""

    digest: bytes
    name: str
    team: str
    created_ms: int
    budget: Budget | None = None
    revoked_ms: int | None = None
