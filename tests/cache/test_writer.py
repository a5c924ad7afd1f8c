"""The group commit, on a ledger whose every write the test rules on."""

import asyncio
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from proxy import limits
from proxy.cache import writer as writer_module
from proxy.cache.health import READ, WRITE, Health
from proxy.cache.outage import LateWrites
from proxy.cache.writer import LARGE_BYTES, GroupCommitWriter
from proxy.util.jobs import in_background
from storage.interfaces import RecordRefusedError, StoreError, StoreFullError
from storage.records import Filter
from tests.client import until
from tests.records import entry, hit, miss


@dataclass
class Write:
    events: list
    entries: list
    result: asyncio.Future


class Rig:
    def __init__(self, folder):
        self.health = Health(lambda: self.busy)
        self.busy = False
        self.rule = None
        """Called for each write, if the test does not take them from `writes`."""
        self.writes = asyncio.Queue()
        self.events, self.entries, self.gone = [], [], []
        self.late = LateWrites(folder / "store-", None, SimpleNamespace(cursor=0), self.health, None)
        self.writer = GroupCommitWriter(self, self.health, self.late, self.gone.append)

    async def append(self, events, entries, steps):
        if self.rule:
            self.rule(events, entries)
        else:
            self.writes.put_nowait(write := Write(list(events), list(entries), asyncio.Future()))
            await write.result
        self.events += events
        self.entries += entries

    async def allow(self):
        write = await self.writes.get()
        write.result.set_result(None)
        return write.events

    def pay(self, name, size=1):
        event = miss(name)
        return event, self.writer.append(event, [entry(event, body=b"x" * size)])


@pytest.fixture
async def rig(monkeypatch, tmp_path):
    monkeypatch.setattr(writer_module, "RETRY_S", 0.001)
    monkeypatch.setattr(limits, "STORE_WAIT_S", 30)
    rig = Rig(tmp_path)
    async with in_background(rig.writer.run, rig.late.run):
        yield rig


async def test_what_arrives_during_one_commit_shares_the_next_and_each_waits_for_its_own(rig):
    first, first_done = rig.pay("first")
    write = await rig.writes.get()
    later = [rig.pay(n) for n in range(3)]
    assert (write.events, first_done.done(), rig.writer.queued_writes) == ([first], False, 4)

    write.result.set_result(None)
    await first_done
    assert not any(done.done() for _, done in later)
    assert rig.writer.unwritten_misses() == [event for event, _ in later]
    assert await rig.allow() == [event for event, _ in later]
    await asyncio.gather(*(done for _, done in later))
    assert (rig.writer.queued_writes, rig.writer.queued_bytes, len(rig.gone)) == (0, 0, 4)


async def test_a_small_caller_waits_for_one_large_commit_and_not_for_all(rig):
    large = [rig.pay(n, LARGE_BYTES + 1)[0] for n in range(3)]
    write = await rig.writes.get()
    small, _ = rig.pay("small")
    rig.writer.append(repeat := hit(large[2]))
    write.result.set_result(None)
    assert [await rig.allow() for _ in range(3)] == [[small], [large[1]], [large[2], repeat]]


async def test_a_store_that_hangs_lets_callers_go_and_loses_nothing(rig, monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "STORE_WAIT_S", 0.05)
    first, done = rig.pay("first")
    await done
    monkeypatch.setattr(limits, "STORE_WAIT_S", 30)
    await until(lambda: rig.health.stalled == {WRITE})
    second, done = rig.pay("second")
    await done
    (spilled,) = tmp_path.glob("*.spill")
    assert first.id in spilled.read_bytes() and second.id in spilled.read_bytes() and rig.events == []
    assert [await rig.allow(), await rig.allow()] == [[first], [second]]
    await until(lambda: not rig.health.faults and not any(tmp_path.iterdir()))


@pytest.mark.parametrize("cause", ["busy", "slow read"])
async def test_nobody_goes_without_a_commit_because_of(rig, monkeypatch, cause):
    if cause == "busy":
        monkeypatch.setattr(limits, "STORE_WAIT_S", 0.05)
        rig.busy = True
    else:
        rig.health.stall(READ)
    _, done = rig.pay("first")
    await asyncio.sleep(0.3)
    assert not done.done()
    await rig.allow()
    await done
    assert WRITE not in rig.health.faults


async def test_a_failed_commit_is_tried_again_whole(rig):
    event, done = rig.pay("first")
    (await rig.writes.get()).result.set_exception(StoreError("locked"))
    write = await rig.writes.get()
    assert (write.events, len(write.entries), rig.health.faults) == ([event], 1, {WRITE: "locked"})
    write.result.set_result(None)
    await done
    assert not rig.health.faults


@pytest.mark.parametrize("error", [StoreFullError("full"), RecordRefusedError("bad"), KeyError("bug")])
async def test_an_entry_that_cannot_be_written_is_given_up_and_its_event_kept(rig, error):
    def rule(events, entries):
        if any(len(each.body) > 10 for each in entries):
            raise error

    rig.rule = rule
    paid = [rig.pay("before"), rig.pay("unfit", 100), rig.pay("after")]
    await asyncio.gather(*(done for _, done in paid))
    assert rig.events == [event for event, _ in paid]
    assert [each.miss_id for each in rig.entries] == [paid[0][0].id, paid[2][0].id]
    assert (len(rig.gone), rig.writer.queued_bytes, rig.health.faults) == (3, 0, {})


async def test_on_a_disk_with_no_room_at_all_the_entry_waits_with_its_event(rig):
    def rule(events, entries):
        raise StoreFullError("full")

    rig.rule = rule
    event, done = rig.pay("first")
    await until(lambda: rig.health.faults)
    rig.rule = lambda *_: None
    await done
    assert (rig.events, len(rig.entries)) == ([event], 1)


async def test_an_event_that_the_store_refuses_holds_up_no_other(rig, caplog):
    bad, good = miss("bad"), miss("good")

    def rule(events, entries):
        if bad in events:
            raise RecordRefusedError("out of range")

    rig.rule = rule
    await asyncio.gather(rig.writer.append(bad), rig.writer.append(good))
    assert rig.events == [good]
    assert bad.signature in caplog.text


async def test_erasing_waits_for_the_commit_under_way_and_keeps_the_events(rig):
    rig.pay("being written")
    write = await rig.writes.get()
    queued, _ = rig.pay("queued")
    erasing = asyncio.create_task(rig.writer.erase(Filter()))
    await asyncio.sleep(0)
    write.result.set_result(None)
    assert await erasing == 1
    write = await rig.writes.get()
    assert (write.events, write.entries, len(rig.gone)) == ([queued], [], 2)


async def test_a_probe_finds_a_dead_store_with_no_event_to_write(rig, monkeypatch):
    monkeypatch.setattr(limits, "STORE_WAIT_S", 0.05)
    rig.writer.probe()
    await until(lambda: rig.health.stalled == {WRITE})
    assert await rig.allow() == []
    await until(lambda: not rig.health.faults)
