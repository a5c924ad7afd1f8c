"""Moves calls between a store and a cassette: exports a scope, imports a file, or opens one as a store."""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, BinaryIO, NamedTuple

from proxy import limits
from proxy.cassette.calls import RELAYED, ConflictDetector, MatchOptions, RecordedCall
from proxy.cassette.cassette import Cassette
from proxy.cassette.files import dump_line, write_lines
from proxy.cassette.secrets import Secrets
from proxy.decision.credentials import public_context
from proxy.decision.signature import canonical
from proxy.dialects import DIALECTS
from proxy.errors import UsageError
from proxy.upstreams import DEFAULT
from proxy.util.units import now_ms
from storage.ids import new_id
from storage.interfaces import Store, StoreError
from storage.memory import MemoryStore
from storage.records import Entry, Event, Filter, Run, Step

RUN_ID = "cassette"
PAGE = 32
PART_ENTRIES = 1000
PART_BYTES = 8 * limits.MIB


class Spool:
    """Sorts more than fits in memory: the items wait in a temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._index: list[tuple[Any, int, int]] = []

    def __len__(self) -> int:
        return len(self._index)

    def add(self, order: Any, item: bytes) -> None:
        self._index.append((order, self._file.tell(), self._file.write(item)))

    def drain(self) -> Iterator[bytes]:
        with self._file:
            for _, offset, length in sorted(self._index):
                self._file.seek(offset)
                yield self._file.read(length)


async def attach_misses(store: Store, entries: Sequence[Entry]) -> list[RecordedCall]:
    misses = await store.ledger.misses({entry.miss_id for entry in entries if entry.miss_id})
    return [RecordedCall(entry, misses.get(entry.miss_id or b"")) for entry in entries]


async def export_scope(
    store: Store, scope: str, secrets: Secrets, out: BinaryIO, advance: Callable[[], None]
) -> int:
    spool, before = Spool(), None
    while page := await store.entries.scan(
        Filter(scope=scope), limit=PAGE, before=before, bodies=True, params_text=True
    ):
        for call in await attach_misses(store, page):
            entry, labels = call.entry, call.entry.labels
            order = labels.session, labels.intent, entry.signature, entry.sample, entry.context, entry.form
            spool.add(order, dump_line(call.without_secrets(secrets)))
            advance()
        before = page[-1].position
    out.writelines(write_lines((), spool.drain()))
    return len(spool)


def steps_of(cassette: Cassette) -> Iterator[Step]:
    """Read a cassette's calls as the steps of one run."""
    for call in cassette.calls:
        labels = call.entry.labels._replace(run=cassette.path.name or RUN_ID, run_id=RUN_ID)
        entry = replace(call.with_params(), labels=labels)
        yield Step(
            new_id(entry.created_ms),
            entry.created_ms,
            labels,
            entry.signature,
            call.status,
            sample=entry.sample,
            form=entry.form,
            result="relayed" if labels.route == RELAYED else "miss",
            broken=call.broken,
            event=call.miss and replace(call.miss, labels=labels),
            entries=(entry,),
        )


async def open_as_store(cassette: Cassette, *, bad_replies: bool = False) -> Store:
    """Make a store in memory for looking into a cassette: one run, with a step for each call.

    The good answers are its entries, and with `bad_replies` the other replies are too.
    """
    store, calls = MemoryStore(), cassette.calls
    started_ms = min((call.entry.created_ms for call in calls if call.good), default=0)
    await store.runs.save(Run(RUN_ID, cassette.path.name or RUN_ID, started_ms))
    for call, step in zip(calls, steps_of(cassette), strict=True):
        step = replace(step, timestamp_ms=step.timestamp_ms or started_ms)
        entries = step.entries if call.good or bad_replies else ()
        await store.append([step.event] if step.event else [], entries, [step])
    return store


class _MissLine(NamedTuple):
    number: int
    miss: Event


def _is_same_miss(one: Event, other: Event) -> bool:
    """Tell whether both can be one miss, before and after it was settled."""
    first, settled = sorted((one.usage, other.usage), key=lambda usage: usage.cost_known)
    if first.cost_known == settled.cost_known:
        return first == settled
    return first.tokens == settled.tokens or not first.tokens_known


class Import:
    """One file on its way into one scope. All of it is checked first, and then committed a part at a time."""

    def __init__(self, place: str, scope: str, urls: Mapping[str, str]) -> None:
        """`place` says what the items' numbers count, as in "llm.jsonl, line". `urls` go by upstream."""
        self._urls = urls
        self._place = place
        self._scope = scope
        self._misses: dict[bytes, _MissLine] = {}
        self._settlements: list[Event] = []
        self.entries = Spool()
        self.passed_over = 0
        self.options = MatchOptions()
        self.conflicts = ConflictDetector()

    def read(self, items: Iterable[tuple[int, MatchOptions | RecordedCall]]) -> None:
        for number, call in items:
            if isinstance(call, MatchOptions):
                self.options |= call
                continue
            entry, context = call.with_params(), public_context(call.entry.context)
            labels = entry.labels._replace(scope=self._scope, upstream=entry.labels.upstream or DEFAULT)
            if labels.route in DIALECTS:  # A cassette's entries hold no URL, and a store's must.
                context.setdefault("upstream", self._urls.get(labels.upstream))
            if not call.good or context.get("upstream", "") is None:
                self.passed_over += 1
                continue
            entry = replace(entry, labels=labels, context=canonical(context).decode())
            self.conflicts.note(number, RecordedCall(entry))
            self.entries.add(entry.created_ms, pickle.dumps(entry))
            if call.miss:
                self._note_miss(number, replace(call.miss, labels=labels))

    def _note_miss(self, number: int, miss: Event) -> None:
        """Of the lines that share a miss, one may have been written after it was settled."""
        earlier = self._misses.get(miss.id)
        if earlier and not _is_same_miss(earlier.miss, miss):
            raise UsageError(f"{self._place} {number}: an earlier one has another miss with the same id")
        if miss.usage.cost_known or not earlier:
            self._misses[miss.id] = _MissLine(number, miss)

    async def count_new_misses(self, store: Store) -> int:
        """Refuse a miss that the ledger knows with other numbers, and settle one whose cost it lacks."""
        ids, known = list(self._misses), 0
        for start in range(0, len(ids), PART_ENTRIES):
            for id_, ours in (await store.ledger.misses(ids[start : start + PART_ENTRIES])).items():
                number, theirs = self._misses[id_]
                if not _is_same_miss(ours, theirs):
                    raise UsageError(f"{self._place} {number}: the ledger has another miss with the same id")
                if theirs.usage.cost_known and not ours.usage.cost_known:
                    self._settlements.append(ours.settlement(new_id(now_ms()), theirs.usage))
                known += 1
        return len(ids) - known

    async def commit(self, store: Store, advance: Callable[[int], None]) -> int:
        """Add the entries, oldest first, and return how many the scope lacked."""
        before = await store.entries.count(Filter(self._scope))
        try:
            for part in self._read_batches():
                misses = {entry.miss_id: self._misses[entry.miss_id].miss for entry in part if entry.miss_id}
                await store.append(list(misses.values()), part)
                advance(len(part))
            await store.append(self._settlements)
        except StoreError as error:
            raise UsageError(f"{error}. A part may be imported; to add the rest, run this again") from None
        while await store.tidy():
            pass
        return min(await store.entries.count(Filter(self._scope)) - before, len(self.entries))

    def _read_batches(self) -> Iterator[list[Entry]]:
        part, size = [], 0
        for item in self.entries.drain():
            part.append(pickle.loads(item))
            size += len(item)
            if len(part) == PART_ENTRIES or size >= PART_BYTES:
                yield part
                part, size = [], 0
        if part:
            yield part
