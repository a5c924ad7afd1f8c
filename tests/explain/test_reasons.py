import asyncio
from dataclasses import replace

import pytest

from proxy.explain.explainer import Explainer
from storage.records import Filter
from tests.client import KEY, question
from tests.explain.filling import asking, holding
from tests.explain.team import AL, BO, team_proxy


@pytest.fixture(autouse=True)
async def near_entry(proxy):
    await proxy.ask(question("Ho?"))


async def reasons(proxy, reply):
    """Of each miss of its signature, oldest first."""
    events = [e for e in await proxy.events(signature=reply.signature) if e["kind"] == "miss"]
    found = [(await proxy.get(f"/explain/{reply.signature}?miss={e['id']}")).json for e in events]
    assert all(bool(each["differences"]) == (each["reason"] == "changed") for each in found)
    return [each["reason"] for each in found]


@pytest.mark.parametrize(
    ("controls", "reason"), [({"cache": "refresh"}, "refresh"), ({"max_age": 0}, "too-old")]
)
async def test_a_replacement_is_not_blamed_on_another_prompt(proxy, controls, reason):
    await proxy.ask()
    await asyncio.sleep(0.01)
    again = await proxy.ask(**controls)
    found = (await proxy.get(f"/explain/{again.signature}")).json
    assert (found["reason"], found["nearest"]) == (reason, None)
    assert await reasons(proxy, again) == ["changed", reason]


async def test_an_event_without_a_reason_is_known_by_its_entry():
    store = await holding(question("Ho?"), replace(sent := asking(question()), replaces=True))
    assert (await Explainer(store).latest_miss(Filter(signature=sent.signature))).reason == "replaced"


async def test_a_miss_after_a_delete(proxy):
    first, _ = await proxy.ask(), await proxy.ask()
    await proxy.send("DELETE", f"/entries/{first.signature}")
    assert await reasons(proxy, first) == ["unknown"]
    assert (await proxy.ask(cache="only")).message.endswith("was deleted or pruned.")
    await proxy.ask()
    await proxy.ask(sample=1)
    assert await reasons(proxy, first) == ["changed", "deleted", "circumstances"]


async def test_a_miss_after_an_answer_that_was_not_stored_and_a_bypass(proxy, upstream):
    upstream.reply(b'{"choices":[{"message":{"content":""},"finish_reason":"stop"}]}')
    await proxy.ask()
    await proxy.ask(cache="off")
    last = await proxy.ask()
    assert await reasons(proxy, last) == ["changed", "off", "not-stored"]
    assert "(empty)" in (await proxy.get(f"/explain/{last.signature}")).json["message"]


async def test_only_ones_own_misses_can_be_named(start_proxy):
    proxy = await team_proxy(start_proxy)
    reply = await proxy.ask(key=AL)
    target = f"/explain/{reply.signature}?miss={(await proxy.events(AL))[0]['id']}"
    assert [(await proxy.get(target, key=key)).status for key in (AL, BO, KEY)] == [200, 404, 404]
    assert (await proxy.get(f"/explain/{reply.signature}?miss=zz", key=AL)).status == 400
