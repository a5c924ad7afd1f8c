"""One call for many callers, and the end of an answer held back for its commit."""

import asyncio
import json

import aiohttp
import pytest

from tests import answers
from tests.client import CHAT, question, runic_headers, until
from tests.upstream import RESET, STREAM

STREAMED = question(stream=True)
FRAMES = answers.chat_stream()
PLAIN = [b"\n  \n", answers.chat()]
FORMS = pytest.mark.parametrize(
    ("body", "pieces"), [(question(), PLAIN), (STREAMED, FRAMES)], ids=["plain", "stream"]
)


def pausing(upstream, pieces, **options):
    """The next call sends its first piece, and the rest once the returned event is set."""
    go_on = asyncio.Event()
    headers = STREAM if pieces[0].startswith((b"data", b"event")) else {}
    upstream.reply(pieces[0], go_on, *pieces[1:], headers=headers, **options)
    return go_on


async def begin(proxy, body, first, path=CHAT, **controls):
    """A caller who has read the first piece."""
    async with asyncio.timeout(20):
        response = await proxy.open("POST", path, body, headers=runic_headers(**controls))
        assert await response.content.readexactly(len(first)) == first
    return response


async def leave(proxy, response):
    staying = proxy.service.admission.requests - 1
    response.close()
    await until(lambda: proxy.service.admission.requests <= staying)


async def outcomes(proxy):
    await until(lambda: not proxy.service.admission.calls)
    return [event["outcome"] or "hit" for event in await proxy.events()]


def hold_commits(proxy, monkeypatch):
    """Each commit puts an event on the returned queue, and waits for it to be set."""
    store, waiting = proxy.service.store, asyncio.Queue()
    append = store.append

    async def held(*records):
        waiting.put_nowait(allowed := asyncio.Event())
        await allowed.wait()
        await append(*records)

    monkeypatch.setattr(store, "append", held)
    return waiting


async def still_waiting(proxy, *reads):
    """A round trip through the proxy gives whatever it has already sent the time to arrive."""
    await proxy.get("/healthz")
    await proxy.summary()
    return not any(read.done() for read in reads)


@FORMS
async def test_later_callers_get_what_has_arrived_and_then_follow_live(proxy, upstream, body, pieces):
    go_on = pausing(upstream, pieces)
    leader, *followers = [await begin(proxy, body, pieces[0]) for _ in range(4)]
    go_on.set()
    assert {await caller.read() for caller in (leader, *followers)} == {b"".join(pieces[1:])}
    assert (leader.headers["X-Runic-Cache"], leader.headers.get("X-Runic-Coalesced")) == ("miss", None)
    for follower in followers:
        marks = [follower.headers[name] for name in ("X-Runic-Cache", "X-Runic-Coalesced", "X-Generation-Id")]
        assert marks == ["hit", "true", "gen-1"]
    miss, *hits = await proxy.events()
    assert [(hit["missId"], hit["tokensSpent"]) for hit in hits] == [(miss["id"], 30)] * 3
    assert len(upstream.calls) == 1


async def test_a_burst_before_the_first_byte_makes_one_call(proxy, upstream):
    upstream.reply(answers.chat(), after=(go_on := asyncio.Event()))
    burst = asyncio.gather(*(proxy.ask() for _ in range(50)))
    await until(lambda: proxy.service.admission.requests == 50)
    go_on.set()
    assert {reply.body for reply in await burst} == {answers.chat()}
    assert (len(upstream.calls), await outcomes(proxy)) == (1, ["stored"] + ["hit"] * 49)


@pytest.mark.parametrize(
    ("status", "rest", "expected"),
    [(200, answers.chat(" "), ["empty"]), (429, b'{"error":{}}', [])],
    ids=["empty", "429"],
)
async def test_a_bad_answer_is_shared_but_is_no_hit(proxy, upstream, status, rest, expected):
    go_on = pausing(upstream, [b" ", rest], status=status)
    callers = [await begin(proxy, question(), b" ") for _ in range(2)]
    go_on.set()
    assert [(caller.status, await caller.read()) for caller in callers] == [(status, rest)] * 2
    assert (await outcomes(proxy), (await proxy.ask()).cache) == (expected, "miss")


async def test_a_break_reaches_every_caller_as_a_break(proxy, upstream):
    go_on = pausing(upstream, [FRAMES[0], RESET])
    callers = [await begin(proxy, STREAMED, FRAMES[0]) for _ in range(2)]
    go_on.set()
    for caller in callers:
        with pytest.raises(aiohttp.ClientPayloadError):
            await caller.read()
    assert await outcomes(proxy) == ["incomplete"]


@FORMS
@pytest.mark.parametrize(
    ("leaver", "expected"), [(0, ["stored", "hit"]), (1, ["stored"])], ids=["leader", "follower"]
)
async def test_one_who_leaves_does_not_affect_the_rest(proxy, upstream, body, pieces, leaver, expected):
    go_on = pausing(upstream, pieces)
    callers = [await begin(proxy, body, pieces[0]) for _ in range(2)]
    await leave(proxy, callers.pop(leaver))
    go_on.set()
    assert await callers[0].read() == b"".join(pieces[1:])
    assert await outcomes(proxy) == expected


async def test_one_who_does_not_read_does_not_hold_up_the_rest(proxy, upstream):
    more_than_sockets_hold = answers.chat("x" * 12_000_000)
    go_on = pausing(upstream, [b" ", more_than_sockets_hold])
    idle, reader = [await begin(proxy, question(), b" ") for _ in range(2)]
    go_on.set()
    assert await reader.read() == more_than_sockets_hold
    assert await idle.read() == more_than_sockets_hold


async def test_a_plain_call_that_all_left_is_finished_and_the_retry_is_free(proxy, upstream):
    go_on = pausing(upstream, PLAIN)
    await leave(proxy, await begin(proxy, question(), PLAIN[0]))
    go_on.set()
    assert await outcomes(proxy) == ["stored"]
    assert ((await proxy.ask()).body, len(upstream.calls)) == (b"".join(PLAIN), 1)


async def test_a_stream_that_all_left_is_cancelled(proxy, upstream):
    pausing(upstream, FRAMES)
    for caller in [await begin(proxy, STREAMED, FRAMES[0]) for _ in range(2)]:
        await leave(proxy, caller)
    await asyncio.wait_for(upstream.calls[0].dropped.wait(), 20)
    await until(proxy.events)
    assert [(event["outcome"], event["usageKnown"]) for event in await proxy.events()] == [
        ("abandoned", False)
    ]
    assert (await proxy.ask(STREAMED)).cache == "miss"


async def test_hanging_up_after_the_last_event_is_not_abandoning(proxy, upstream):
    whole = b"".join(FRAMES)
    pausing(upstream, [whole])
    (await begin(proxy, STREAMED, whole)).close()
    assert (await outcomes(proxy), (await proxy.ask(STREAMED)).body) == (["stored"], whole)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"cache": "off"},) * 2,
        ({}, {"cache": "off"}),
        ({"cache": "off"}, {}),
        ({}, {"key": "b"}),
        ({}, {"sample": 1}),
    ],
    ids=str,
)
async def test_bypassed_or_different_requests_are_never_merged(proxy, upstream, first, second):
    go_on = pausing(upstream, PLAIN)
    under_way = await begin(proxy, question(), PLAIN[0], **first)
    assert (await proxy.ask(**second)).body == answers.chat("Answer 2")
    go_on.set()
    assert await under_way.read() == PLAIN[1]


@FORMS
async def test_a_refresh_joins_no_earlier_call_and_is_not_overwritten(start_proxy, upstream, body, pieces):
    proxy, go_on = await start_proxy(), pausing(upstream, pieces)
    earlier = await begin(proxy, body, pieces[0])
    fresh = await proxy.ask(cache="refresh")
    go_on.set()
    assert await earlier.read() == b"".join(pieces[1:])
    for server in (proxy, await start_proxy()):
        assert (await server.ask()).body == fresh.body == answers.chat("Answer 2")
        assert b"Answer 2" in (await server.ask(body)).body


@FORMS
async def test_a_follower_may_ask_for_zeroed_usage(proxy, upstream, body, pieces):
    go_on = pausing(upstream, pieces)
    leader, follower = [await begin(proxy, body, pieces[0], usage="zero") for _ in range(2)]
    go_on.set()
    assert await leader.read() == b"".join(pieces[1:])
    followed = await follower.read()
    assert pieces[0] + followed == (await proxy.ask(body, usage="zero")).body
    (line,) = [line for line in followed.splitlines() if b"usage" in line]
    assert json.loads(line.removeprefix(b"data:"))["usage"] == dict.fromkeys(answers.usage(), 0)
    assert (await proxy.summary())["totalSaved"] == 60


@pytest.mark.parametrize(
    ("route", "end"), [("chat/completions", -1), ("messages", -1), ("responses", -2), ("embeddings", -1)]
)
async def test_the_end_waits_for_the_commit_and_the_rest_does_not(proxy, upstream, monkeypatch, route, end):
    answer, path = answers.good(route, "Hello.", stream=True), f"/v1/{route}"
    pieces = answer if isinstance(answer, list) else [b" ", answer[:-1], answer[-1:]]
    go_on, commits = pausing(upstream, pieces), hold_commits(proxy, monkeypatch)
    callers = [await begin(proxy, STREAMED, pieces[0], path) for _ in range(2)]
    go_on.set()

    of_the_miss, live, last = await commits.get(), b"".join(pieces[1:end]), b"".join(pieces[end:])
    assert [await caller.content.readexactly(len(live)) for caller in callers] == [live] * 2
    leader, follower = [asyncio.create_task(caller.content.readexactly(len(last))) for caller in callers]
    assert await still_waiting(proxy, leader, follower)
    of_the_miss.set()
    assert await leader == last

    of_the_follower = await commits.get()
    assert await still_waiting(proxy, follower)
    of_the_follower.set()
    assert await follower == last

    hit = asyncio.create_task(proxy.ask(STREAMED, path=path))
    of_the_hit = await commits.get()
    assert await still_waiting(proxy, hit)
    of_the_hit.set()
    assert ((await hit).body, await outcomes(proxy)) == (b"".join(pieces), ["stored", "hit", "hit"])
