"""Commits events, entries and steps, all in one transaction."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter

from storage.interfaces import RecordRefusedError
from storage.pacing import map_paced
from storage.records import Entry, EntryRef, Event, Labels, Outcome, Step
from storage.sql import aliases, event_rows, runs, texts
from storage.sql.database import Database, Row, Statement, inserts, lookup_each, placeholders, select_each
from storage.sql.entry_rows import COLUMNS, PACKED, RUN_ONLY, Packed, pack_entry, row_values
from storage.sql.removals import announce_entries, delete_entries

REMEMBERED = 20_000
"""How many labels' ids, and how many misses' signatures, are kept in memory."""

_ADD_LABELS = f"""
    INSERT INTO labels (digest, {", ".join(Labels._fields)}, family)
    VALUES (?, {placeholders(len(Labels._fields))}, (SELECT id FROM labels WHERE digest = ?))
    ON CONFLICT (digest) DO NOTHING"""
_SIGNATURES = "SELECT id, signature FROM events WHERE outcome IS NOT NULL AND id IN ({})"

_INSERT = f"INSERT INTO entries ({', '.join(COLUMNS)})"
_REPACK = f"""
    UPDATE entries SET {", ".join(f"{name} = ?" for name in Packed._fields)}
    WHERE id = ? AND text IS NULL RETURNING 'repacked'"""

_REPLACED = "key = ? AND write_order < ?"
_DROP_ALIASES = f"DELETE FROM aliases WHERE entry IN (SELECT id FROM entries WHERE {_REPLACED})"
_KEEP_FOR_RUNS = f"""
    UPDATE entries SET key = ?, form = id || ':' || form
    WHERE {_REPLACED} AND (SELECT 1 FROM step_entries WHERE entry = entries.id LIMIT 1) IS NOT NULL"""

_SAME_ANSWER = "created_ms = ? AND COALESCE(miss = ?, TRUE) AND COALESCE(checksum = ?, TRUE)"
_SERVABLE_SOURCE = f"(SELECT id FROM entries WHERE key = ? AND form IN (?, ?) AND {_SAME_ANSWER} LIMIT 1)"
_HELD_SOURCE = "(SELECT id FROM entries WHERE key = ? AND form = ?)"
_REPLACED_SOURCE = f"(SELECT id FROM entries WHERE key = ? AND {_SAME_ANSWER} LIMIT 1)"
_HOLD = f"""{_INSERT} SELECT {placeholders(len(COLUMNS))}
    WHERE COALESCE({_SERVABLE_SOURCE}, {_HELD_SOURCE}) IS NULL AND EXISTS (
    SELECT 1 FROM steps s WHERE id = ?
    AND (SELECT 1 FROM step_entries WHERE step = s.id AND place = ?) IS NULL)"""
_LINK = f"""
    INSERT INTO step_entries (step, place, entry)
    SELECT id, ?, entry
    FROM (SELECT id, COALESCE({_SERVABLE_SOURCE}, {{}}) AS entry FROM steps WHERE id = ?) link
    WHERE entry IS NOT NULL ON CONFLICT DO NOTHING"""
_LINK_TO_TEXT, _LINK_TO_REF = _LINK.format(_HELD_SOURCE), _LINK.format(_REPLACED_SOURCE)
_DROP_DIFFERENCES = """
    UPDATE steps SET differences = NULL
    WHERE id = ? AND sources > (SELECT COUNT(*) FROM step_entries WHERE step = steps.id)"""

Pair = tuple[Entry, Packed]


def family_of(labels: Labels) -> Labels:
    """Give the labels under which many sessions and runs are summed together. No real session is empty."""
    return labels._replace(session="", run=None, run_id=None)


def _replace_older(entries: Sequence[Entry]) -> list[Statement]:
    """Remove the entries that these replace. Those that a step points to are kept for runs alone."""
    replaced = [(entry.key, entry.write_order) for entry in entries if entry.replaces]
    if not replaced:
        return []
    return [
        *announce_entries(_REPLACED, replaced),
        *((_DROP_ALIASES, args) for args in replaced),
        *((_KEEP_FOR_RUNS, (RUN_ONLY + key, key, order)) for key, order in replaced),
        *((f"DELETE FROM entries WHERE {_REPLACED}", args) for args in replaced),
    ]


def _add_entries(pairs: Sequence[Pair], rows_each: int) -> list[Statement]:
    """Add entries and their aliases. The schema skips one that has a rival, or that is replaced already."""
    refreshed = dict(sorted((entry.key, entry.write_order) for entry, _ in pairs if entry.replaces))
    pairs = [(e, packed) for e, packed in pairs if e.write_order >= refreshed.get(e.key, e.write_order)]
    rows = [row_values(entry.key, entry.form, entry, packed) for entry, packed in pairs]
    return [
        *inserts(f"{_INSERT} VALUES {{}}", f"({placeholders(len(COLUMNS))})", rows, rows_each),
        *(aliases.insert_alias(entry, entry.alias) for entry, _ in pairs if entry.alias),
    ]


def _source_args(ref: EntryRef, checksum: int | None) -> Row:
    return (ref.key, ref.form, PACKED + ref.form, ref.created_ms, ref.miss_id, checksum)


def _link_to_refs(steps: Sequence[Step]) -> list[Statement]:
    """Link steps to the sources whose text they do not bring."""
    links: list[Statement] = []
    for step in steps:
        given = {entry.ref for entry in step.entries}
        links += [
            (_LINK_TO_REF, (place, *_source_args(ref, None), RUN_ONLY + ref.key, *ref[2:], None, step.id))
            for place, ref in enumerate(step.sources)
            if ref not in given
        ]
    return links


def _link_to_texts(steps: Sequence[Step], packings: Mapping[int, Pair]) -> list[Statement]:
    """Link steps to the sources whose text they bring, and keep for runs those that the store lacks."""
    holds: list[Statement] = []
    links: list[Statement] = []
    for step in steps:
        given = {entry.ref: entry for entry in step.entries}
        for place, ref in enumerate(step.sources):
            if entry := given.get(ref):
                _, packed = packings[id(entry)]
                key = RUN_ONLY + ref.key
                form = f"{ref.created_ms}.{packed.checksum}.{(ref.miss_id or b'').hex()}:{ref.form}"
                source = (*_source_args(ref, packed.checksum), key, form)
                holds.append((_HOLD, (*row_values(key, form, entry, packed), *source, step.id, place)))
                links.append((_LINK_TO_TEXT, (place, *source, step.id)))
    return [*holds, *links]


class SqlWriter:
    """Makes every commit of records. It remembers what a hit's row needs, so that it is one statement."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._label_ids: dict[Labels, int] = {}
        self._signatures: dict[bytes | None, str] = {}
        self._packing = 0
        self.damaged: dict[bytes, int] = {}
        """By key, the positions of damaged rows that a look-up met. The key's next answer takes its place."""

    @property
    def busy(self) -> bool:
        return self._packing > 0

    def note_miss(self, miss_id: bytes, signature: str) -> None:
        """Remember a stored miss's signature, which its hits then need not repeat."""
        if len(self._signatures) > REMEMBERED:
            self._signatures = {}
        self._signatures[miss_id] = signature

    async def append(
        self, events: Sequence[Event], entries: Sequence[Entry] = (), steps: Sequence[Step] = ()
    ) -> None:
        label_ids = await self._get_label_ids(set(map(attrgetter("labels"), (*events, *steps))))
        signatures = await self._get_signatures(events)
        first = event_rows.insert_events(self._database, events, label_ids, signatures)
        flush = bool(entries) or any(map(attrgetter("outcome"), events))
        if not entries and not steps:
            await self._database.write(*first, flush=flush)
            return
        distinct = {id(entry): entry for entry in (*entries, *(e for step in steps for e in step.entries))}
        packings = dict(zip(distinct, await self._pack(distinct.values()), strict=True))
        damaged = {entry.key: self.damaged[entry.key] for entry in entries if entry.key in self.damaged}
        links, replacing = _link_to_refs(steps), _replace_older(entries)
        first += [
            *runs.insert_steps(steps, label_ids),
            *(links if replacing else ()),  # Before their sources go.
            *delete_entries("id = ?", [(position,) for position in damaged.values()]),
            *replacing,
        ]
        rest = [
            *_add_entries([packings[id(entry)] for entry in entries], self._database.rows_per_insert),
            *_link_to_texts(steps, packings),
            *links,
            *((_DROP_DIFFERENCES, (step.id,)) for step in steps if step.differences),
        ]
        await self._commit(first, packings.values(), rest, flush)
        for key in damaged:
            self.damaged.pop(key, None)

    async def repack(self, entries: Sequence[Entry]) -> int:
        """Rewrite stored entries where they are, if that shares or compresses anything, and say how many."""
        pairs = [(e, packed) for e, packed in await self._pack(entries) if packed.packed or packed.text]
        updates = [(_REPACK, (*packed.values(), entry.position)) for entry, packed in pairs]
        return sum(map(len, await self._commit([], pairs, updates))) if pairs else 0

    async def _get_label_ids(self, wanted: set[Labels]) -> dict[Labels, int]:
        """Give the ids of labels, first committing those that are new."""
        ids = {labels: self._label_ids[labels] for labels in wanted if labels in self._label_ids}
        if not (new := {labels.digest(): labels for labels in wanted - ids.keys()}):
            return ids
        statements: list[Statement] = []
        for digest, labels in new.items():
            family = family_of(labels)
            statements.append((_ADD_LABELS, (family.digest(), *family, None)))
            statements.append((_ADD_LABELS, (digest, *labels, family.digest())))
        statements += select_each("SELECT digest, id FROM labels WHERE digest IN ({})", new)
        results = await self._database.write(*statements, flush=False)
        ids.update((new[digest], id_) for rows in results for digest, id_ in rows)
        if len(self._label_ids) > REMEMBERED:
            self._label_ids.clear()
        self._label_ids.update(ids)
        return ids

    async def _get_signatures(self, events: Sequence[Event]) -> dict[bytes | None, str]:
        """Give the signatures of the stored misses that these events repeat."""
        for event in events:
            if event.outcome is Outcome.STORED:
                self.note_miss(event.id, event.signature)
        if unknown := {event.miss_id for event in events}.difference(self._signatures, [None]):
            for miss_id, signature in await lookup_each(self._database, _SIGNATURES, unknown):
                self.note_miss(miss_id, signature.hex())
        return self._signatures

    @contextlib.contextmanager
    def _mark_busy(self) -> Iterator[None]:
        self._packing += 1
        try:
            yield
        finally:
            self._packing -= 1

    async def _pack(self, entries: Iterable[Entry]) -> list[Pair]:
        with self._mark_busy():
            return await map_paced(
                lambda entry: (entry, pack_entry(entry)), entries, lambda entry: entry.size
            )

    async def _commit(
        self,
        first: Sequence[Statement],
        pairs: Collection[Pair],
        rest: Sequence[Statement],
        flush: bool = True,
    ) -> list[Sequence[Row]]:
        """Commit `first`, then the entries' shared texts, and then `rest`, which uses those.

        Text that the store holds is not sent. If some of it is erased meanwhile, all is sent after all.
        """
        shared = [packed.text for _, packed in pairs if packed.text]

        async def attempt(held: Collection[bytes]) -> list[Sequence[Row]]:
            with self._mark_busy():
                added = await texts.insert_texts(shared, held)
            return await self._database.write(
                *first, *added, *rest, *texts.delete_unused(shared), flush=flush
            )

        # What an entry replaces may be the last user of the text that they share.
        lasting = [packed.text for entry, packed in pairs if packed.text and not entry.replaces]
        if held := await texts.find_held_groups(self._database, lasting):
            with contextlib.suppress(RecordRefusedError):
                return await attempt(held)
        return await attempt(())
