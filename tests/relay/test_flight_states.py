"""A flight by itself, with no HTTP around it."""

import asyncio

import pytest
from multidict import CIMultiDict

from proxy.errors import RefusalError
from proxy.http.admission import Admission
from proxy.relay.flight import Flights, Head
from proxy.relay.reply import Reply
from storage.records import Outcome
from tests.client import until
from tests.records import miss

HEAD = Head(200, CIMultiDict())
SLOT = b"slot"


class Rig:
    def __init__(self):
        self.admission = Admission()
        self.flights = Flights(self.admission)
        self.ending = asyncio.Event()

    async def launch(self, *, streamed):
        flight = self.flights.launch(None, [SLOT], lambda _: self.ending.wait())
        self.first = flight.subscribe()
        flight.set_orphan_timeout(0 if streamed else None)
        await asyncio.sleep(0)
        return flight

    async def idle(self):
        await until(lambda: not self.admission.calls)
        return self.admission.buffered_bytes == 0 and self.flights.joinable(SLOT) is None


@pytest.fixture
async def rig():
    rig = Rig()
    yield rig
    await rig.flights.stop()


async def test_each_subscriber_reads_from_the_start_and_the_end_waits_for_the_finish(rig):
    flight = await rig.launch(streamed=True)
    early = rig.first
    flight.begin(HEAD)
    flight.feed(b"one", 3)
    assert (await flight.started(None), await flight.next_piece(early)) == (HEAD, b"one")
    flight.feed(b" two END", 7)
    late = rig.flights.joinable(SLOT).subscribe()
    assert [await flight.next_piece(early), await flight.next_piece(late)] == [b" two", b"one two"]

    waiting = asyncio.create_task(flight.next_piece(early))
    await asyncio.sleep(0)
    assert not waiting.done()
    flight.finish(Reply(200, "", b"", event=(event := miss()), answers=["kept"]))
    assert (await waiting, flight.end(early), flight.end(late), flight.stored) == (
        b"",
        b" END",
        b" END",
        event,
    )
    for subscriber in (early, late):
        flight.unsubscribe(subscriber)
    rig.ending.set()
    assert await rig.idle()


@pytest.mark.parametrize("streamed", [True, False])
async def test_when_the_last_subscriber_leaves_only_a_stream_is_cancelled(rig, streamed):
    flight = await rig.launch(streamed=streamed)
    first, second = rig.first, flight.subscribe()
    flight.unsubscribe(first)
    await asyncio.sleep(0.01)
    assert not flight.cut
    flight.unsubscribe(second)
    await asyncio.sleep(0.01)
    assert (flight.cut, rig.flights.joinable(SLOT)) == (
        (Outcome.ABANDONED, None) if streamed else (None, flight)
    )


async def test_a_lingering_stream_outlives_its_subscribers_for_a_while(rig):
    flight = await rig.launch(streamed=True)
    flight.set_orphan_timeout(0.3)
    flight.unsubscribe(rig.first)
    await asyncio.sleep(0.01)
    assert not flight.cut
    assert await rig.idle()
    assert flight.cut is Outcome.ABANDONED


async def test_a_call_that_ends_without_a_reply_strands_nobody(rig):
    flight = await rig.launch(streamed=False)
    waiting = asyncio.create_task(flight.started(None))
    await rig.flights.stop()
    refusal = await waiting
    assert isinstance(refusal, RefusalError)
    assert (refusal.status, flight.cut, await rig.idle()) == (503, Outcome.INCOMPLETE, True)
