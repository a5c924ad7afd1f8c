"""A store that is busy with large answers, or has no room for one, loses no event."""

import asyncio
import base64
import json
import random
import resource

from proxy.limits import MIB
from tests import answers
from tests.client import question
from tests.faults.rig import assert_sound, lowered, sized, stored_outcomes
from tests.faults.wire import JSON, whole

BATCHES, BATCH_MIB = 16, sized(6, 32)
NOISE = base64.b64encode(random.Random(1).randbytes(BATCH_MIB * MIB * 3 // 4)).decode()


async def test_large_answers_that_were_received_survive_a_kill_and_small_hits_go_on(
    start_server, upstream, store_path
):
    server = await start_server(cap_bytes=8192 * MIB, **lowered(MAX_QUEUED_BYTES=8 * MIB, STORE_WAIT_S=0.5))
    await server.ask()
    body = json.dumps(
        {"data": [{"embedding": [0.5, 0.25]}], "padding": NOISE, "usage": answers.usage()}
    ).encode()
    together = asyncio.Event()
    for _ in range(BATCHES):
        upstream.reply(together, whole(body, JSON))
    large = asyncio.gather(
        *(server.ask({"model": "m", "input": str(n)}, path="/embeddings") for n in range(BATCHES))
    )
    await upstream.called(BATCHES + 1)
    together.set()
    hits = []
    while not large.done():
        hits.append((await server.ask()).status)
    server.process.kill()
    await server.exit_status()
    assert {len(reply.body) for reply in await large} == {len(body)}
    assert set(hits) == {200}
    outcomes = stored_outcomes(store_path)
    assert (outcomes.count("stored"), outcomes.count("hit")) == (BATCHES + 1, len(hits))


async def test_an_answer_too_large_for_the_free_space_holds_up_no_event(start_server, upstream, store_path):
    server = await start_server()
    await server.ask(question("Before"))
    server.os_process.rlimit(resource.RLIMIT_FSIZE, (2 * MIB, 2 * MIB))
    upstream.reply(whole(answers.chat(NOISE), JSON))
    replies = [await server.ask(question(text)) for text in ("Large", "After", "Before")]
    assert [reply.cache for reply in replies] == ["miss", "miss", "hit"]
    assert stored_outcomes(store_path) == ["stored"] * 3 + ["hit"]
    assert await server.health() == (200, "ok")
    assert (await server.ask(question("Large"), cache="only")).status == 412
    await assert_sound(store_path)
