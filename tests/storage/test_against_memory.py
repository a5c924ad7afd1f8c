"""Random commits and deletes leave a SQL store as they leave the memory store, which is the specification."""

import random
from dataclasses import replace

import pytest

from storage.ids import new_id
from storage.memory import MemoryStore
from storage.records import ALL, Alias, Filter, Run, Step
from tests.records import NOW_MS, entry, hit, miss, signature

LONG = b" ".join(b"%d" % n**3 for n in range(1200))
ALIAS_KEYS = [b"a" * 32, b"b" * 32]
RUNS = ["r0", "r1", "r2"]


@pytest.fixture
def address(sql_address):
    return sql_address


class Traffic:
    """Makes requests on a few keys, so that answers often meet a rival, a refresh or a delete."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.now_ms = NOW_MS
        self.paid = []

    def commit(self):
        events, entries, steps, earlier = [], [], [], self.paid[-6:]
        for _ in range(self.rng.randint(1, 4)):
            rng, self.now_ms = self.rng, self.now_ms + 1
            labels = {"at": self.now_ms, "run": "n", "run_id": rng.choice(RUNS)}
            if earlier and rng.random() < 0.4:
                paid, answer = rng.choice(earlier)
                event = hit(paid, **labels)
                fields = {"event": event, "sources": (answer.ref,), "differences": rng.choice(["", "x"])}
            elif rng.random() < 0.2:
                event = miss(rng.randrange(4), **labels)
                fields = {"entries": (self.answer(event, miss_id=None),)}
            else:
                event = miss(rng.randrange(4), **labels)
                alias = Alias(rng.choice(ALIAS_KEYS), b"", 0, str(self.now_ms))
                answer = self.answer(event, write_order=self.now_ms, replaces=rng.random() < 0.3, alias=alias)
                entries.append(answer)
                self.paid.append((event, answer))
                fields = {"event": event, "entries": (answer,)}
            events += [event] * ("event" in fields)
            steps.append(Step(new_id(self.now_ms), self.now_ms, event.labels, event.signature, 200, **fields))
        return events, entries, steps

    def answer(self, event, **fields):
        params, form = (
            self.rng.choice([b"", LONG]) + b"%d" % self.now_ms,
            self.rng.choice(["plain", "stream"]),
        )
        return entry(event, body=b"%d" % self.now_ms, params=None, params_text=params, form=form, **fields)

    def filter(self):
        return self.rng.choice(
            [
                Filter(signature=signature(self.rng.randrange(4))),
                Filter(until_ms=self.now_ms - 9),
                Filter(since_ms=self.now_ms - 2),
                Filter(run_id=self.rng.choice(RUNS)),
                Filter(miss_ids=[paid.id for paid, _ in self.paid[-2:]]),
            ]
        )


async def contents(store):
    """Read all that a store holds, less the positions, which may have gaps."""
    entries = await store.entries.scan(Filter(run_texts=True), limit=999, bodies=True, params_text=True)
    steps = [await store.runs.steps(run, limit=999, bodies=True, params_text=True) for run in RUNS]
    return {
        "entries": sorted((replace(each, position=0) for each in entries), key=lambda each: each.created_ms),
        "aliases": [alias[:4] for alias in await store.aliases.find(ALIAS_KEYS)],
        "steps": [
            (step.number, step.event, [each.body for each in step.entries], step.differences, step.erased)
            for some in steps
            for step in some
        ],
        "runs": [replace(run, position=0) for run in await store.runs.page(ALL, limit=9)],
    }


@pytest.mark.parametrize("seed", range(3))
async def test_entries_aliases_and_runs_agree(store, seed):
    reference, traffic = MemoryStore(), Traffic(seed)
    for each in (store, reference):
        for run in RUNS:
            await each.runs.save(Run(run, "n", NOW_MS, ("ask", run)))
    for _ in range(8):
        for records in [traffic.commit() for _ in range(4)]:
            for each in (store, reference):
                await each.append(*records)
        where = traffic.filter()
        assert await store.entries.delete(where) == await reference.entries.delete(where)
        assert await contents(store) == await contents(reference)
