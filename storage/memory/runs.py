"""Runs and their steps in memory."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from storage.memory.entries import MemoryEntryStore
from storage.records import ALL, Event, Filter, Run, Step, Totals


def _has_labels(where: Filter, record: Step | Event) -> bool:
    return all(getattr(record.labels, name) == value for name, value in where.labels().items())


class MemoryRunLog:
    """The steps of each run, by number. The entry store holds their text, and their links to it."""

    def __init__(self, entries: MemoryEntryStore, events: list[Event], misses: dict[bytes, Event]) -> None:
        self._entries = entries
        self._events = events
        self._misses = misses
        self._runs: dict[str, Run] = {}
        self._steps: dict[str, dict[int, Step]] = {}
        self._last: dict[str, int] = {}
        self._ids: set[bytes] = set()
        self._erased_commands: set[str] = set()
        entries.on_delete = self._erase

    def _put(self, run: Run) -> None:
        if run.id in self._erased_commands:
            run = replace(run, command=())
        position = self._runs[run.id].position if run.id in self._runs else len(self._runs) + 1
        self._runs[run.id] = replace(run, position=position)
        self._steps.setdefault(run.id, {})

    def add(self, steps: Sequence[Step]) -> list[Step]:
        """Add steps, and return those that were not held."""
        added = []
        for step in steps:
            run_id = step.labels.run_id or ""
            if run_id not in self._runs:
                self._put(Run(run_id, step.labels.run or run_id, step.timestamp_ms))
            last = self._last.get(run_id, 0)
            number = step.number or last + 1
            if step.id not in self._ids and number not in self._steps[run_id]:
                self._steps[run_id][number] = replace(step, number=number, entries=())
                self._last[run_id] = max(last, number)
                self._ids.add(step.id)
                added.append(step)
        return added

    def _erase(self, where: Filter) -> None:
        """Erase the text that steps and runs hold themselves, after a delete of entries."""
        for run_id, steps in self._steps.items():
            for step in (step for step in steps.values() if step.differences):
                selected = where.matches(step.labels, step.signature, step.timestamp_ms)
                if step.id in where.step_ids or (selected and not where.picks_entries):
                    step.differences, step.erased = "", True
                elif len(self._entries.list_sources(step.id)) < len(step.sources):
                    step.differences = ""
            run = self._runs[run_id]
            had_text = any(step.sources for step in steps.values())
            has_text = any(self._entries.list_sources(step.id) for step in steps.values())
            in_span = where.is_time_span and where.matches_time(run.started_ms)
            if run_id in where.command_ids or (not has_text and (had_text or in_span)):
                self._erased_commands.add(run_id)
                self._put(run)

    async def save(self, run: Run) -> None:
        self._put(run)

    async def page(
        self, where: Filter, *, limit: int, before: int | None = None, command: Sequence[str] | None = None
    ) -> list[Run]:
        own, found = replace(where, run=None, run_id=None), list[Run]()
        for run in reversed(self._runs.values()):
            if (
                len(found) < limit
                and (before is None or run.position < before)
                and where.run in (None, run.name)
                and where.run_id in (None, run.id)
                and (command is None or tuple(command) == run.command)
            ):
                steps = sum(_has_labels(own, step) for step in self._steps[run.id].values())
                events = (e for e in self._events if e.labels.run_id == run.id and _has_labels(own, e))
                if steps or not own.labels():
                    found.append(replace(run, steps=steps, totals=Totals.sum(map(Totals.of, events))))
        return found

    async def steps(
        self,
        run_id: str,
        where: Filter = ALL,
        *,
        limit: int,
        after: int = 0,
        bodies: bool = False,
        params_text: bool = False,
    ) -> list[Step]:
        def read(step: Step) -> Step:
            left = self._entries.list_sources(step.id)
            lost = len(left) < len(step.sources)
            return replace(
                step,
                event=step.event and self._misses.get(step.event.id, step.event),
                sources=(),
                entries=tuple(
                    self._entries.read(entry, bodies=bodies, params_text=params_text) for entry in left
                ),
                differences="" if lost else step.differences,
                erased=step.erased or lost,
            )

        steps = self._steps.get(run_id, {})
        following = (steps.get(number) for number in range(after + 1, self._last.get(run_id, 0) + 1))
        return [
            read(s) for s in itertools.islice((s for s in following if s and _has_labels(where, s)), limit)
        ]
