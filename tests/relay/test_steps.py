"""Every request of a run leaves one step."""

import asyncio
import json

from storage.records import ALL
from tests import answers
from tests.client import CHAT, KEY, question, until
from tests.relay.test_per_input import PATH as EMBEDDINGS
from tests.relay.test_per_input import vectors_reply

RUN = {"X-Runic-Run": "nightly"}


async def steps_of(proxy):
    runs = proxy.service.store.runs
    (run,) = await runs.page(ALL, limit=10)
    return await runs.steps(run.id, limit=100, bodies=True, params_text=True)


async def test_each_kind_of_reply_is_a_step_and_only_a_good_one_is_an_entry(proxy, upstream):
    await proxy.ask(question("Outside"))
    replies = [await proxy.ask(headers=RUN) for _ in range(2)]
    upstream.reply(answers.chat(" "))
    upstream.reply(b'{"error":{"message":"No."}}', status=400)
    replies += [await proxy.ask(question(text), headers=RUN) for text in ("Empty", "Bad")]
    replies += [await proxy.ask(headers=RUN, cache="off"), await proxy.get("/v1/models", headers=RUN)]
    await proxy.ask(question("Outsider"), headers=RUN, cache="only")
    *steps, refused = await steps_of(proxy)
    assert [(step.number, step.result, step.status, bool(step.event)) for step in steps] == [
        (1, "miss", 200, True),
        (2, "hit", 200, True),
        (3, "miss", 200, True),
        (4, "miss", 400, False),
        (5, "bypass", 200, True),
        (6, "relayed", 200, False),
    ]
    assert [step.entries[0].body for step in steps] == [reply.body for reply in replies]
    assert json.loads(steps[3].entries[0].params_text) == question("Bad")
    assert (refused.result, refused.status, b"Outside" in refused.entries[0].body) == ("refused", 412, False)
    assert await proxy.service.store.entries.count(ALL) == 2
    assert [event["run"] for event in await proxy.events()] == [None] + ["nightly"] * 4


async def test_one_who_joins_has_a_step_and_so_has_one_who_leaves(proxy, upstream):
    upstream.reply(answers.chat(), after=(go_on := asyncio.Event()))
    asked = []
    for _ in range(3):
        asked.append(asyncio.create_task(proxy.ask(headers=RUN)))
        await until(lambda: proxy.service.admission.requests == len(asked))
    asked.pop().cancel()
    await until(lambda: proxy.service.admission.requests == 2)
    go_on.set()
    await asyncio.gather(*asked)
    left, paid, joined = await steps_of(proxy)
    assert [(step.result, step.broken) for step in (left, paid, joined)] == [
        ("abandoned", True),
        ("miss", False),
        ("hit", False),
    ]
    assert joined.entries[0].body == answers.chat()


async def test_a_batch_is_one_step_that_points_to_its_vectors(start_proxy, upstream):
    proxy = await start_proxy(per_input=True)
    for inputs in (["a"], ["b", "a"]):
        upstream.reply(vectors_reply(1, [1, 2]))
        await proxy.ask({"model": "m", "input": inputs}, path=EMBEDDINGS, headers=RUN)
    _, step = await steps_of(proxy)
    assert (step.result, step.event.inputs_reused) == ("miss", 1)
    assert [json.loads(entry.params_text)["input"] for entry in step.entries] == ["b", "a"]


async def test_a_step_keeps_no_credential(proxy, upstream):
    upstream.reply(json.dumps({"error": {"message": f"Bad key {KEY}"}}).encode(), status=401)
    upstream.reply(b'{"key":"sk-or-brand-new"}')
    await proxy.ask(path=f"{CHAT}?key={KEY}", headers=RUN)
    await proxy.send("POST", f"/v1/keys?key={KEY}", {}, headers=RUN)
    kept = repr(await steps_of(proxy))
    assert ("Bad key" in kept, KEY in kept, "brand-new" in kept) == (True, False, False)


async def test_one_name_is_another_run_in_another_scope(proxy):
    for key in (KEY, "sk-other"):
        await proxy.ask(key=key, headers=RUN)
    assert [run.steps for run in await proxy.service.store.runs.page(ALL, limit=10)] == [1, 1]
    for bad in ({"run_budget": "1"}, {"run": "a", "run_budget": "lots"}):
        assert "X-Runic-Run-Budget" in (await proxy.ask(**bad)).message
