import asyncio
import json
import os
import sys
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests import answers
from tests.client import KEY, question, runic
from tests.dashboard.tab import PHONE

AGENT = """
import json, os, sys, urllib.request

def ask(messages, **fields):
    body = json.dumps({"model": "acme/small", "messages": messages, **fields}).encode()
    headers = {"Authorization": "Bearer " + os.environ["OPENROUTER_API_KEY"]}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    messages.append(json.load(urllib.request.urlopen(request))["choices"][0]["message"])

trip, poem = ([{"role": "user", "content": text}] for text in (sys.argv[1], "Write a poem."))
for weather in ("Dry", open("weather").read(), None):
    ask(trip, tools=[{"type": "function"}])
    trip.append({"role": "tool", "tool_call_id": "call_1", "content": weather})
    if weather:
        ask(poem)
        poem.append({"role": "user", "content": "Longer."})
"""
TASK = "Plan Al's trip; $(touch ran) `touch ran` \\ \t\n<b>!"


@pytest.mark.timeout(180)
async def test_runs_read_as_conversations_compare_side_by_side_and_fork(
    proxy, upstream, store_path, tmp_path, visit
):
    (tmp_path / "agent.py").write_text(AGENT)
    env = {"OPENROUTER_API_KEY": KEY, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for name, weather in (("first", "It is sunny today"), ("second", "It is rainy today")):
        (tmp_path / "weather").write_text(weather)
        flags = ("--store", store_path, "--upstream", upstream.url, "--name", name)
        ran = await runic("run", *flags, "--", sys.executable, "agent.py", TASK, cwd=tmp_path, env=env)
        assert ran.status == 0, ran.err

    tab = await visit(proxy, view="view=runs", **PHONE)
    await expect(tab("#runs tbody a")).to_have_text(["second", "first"])
    await expect(tab("#runs tbody tr").first).to_contain_text("4 of 5$0.000123$0.000492")
    await tab.click("link", "second")
    trip, poem = tab(".conversation").first, tab(".conversation").last
    await expect(trip.locator("tbody a")).to_have_text([f"weather(Answer {n})" for n in (1, 3, 6)])
    await expect(trip.locator("tbody .time")).to_have_text(["Turn 1", "Turn 2", "Turn 3"])
    await expect(trip.locator(".badge")).to_have_text(["hit", "hit", "miss"])
    await expect(poem.locator("h3, .name > :not(small)")).to_have_text(
        ["2. Write a poem.", "Answer 2", "Longer.", "Answer 4"]
    )
    assert await tab.fits_its_width()

    await tab.click("link", "Compare with the run before")
    await expect(tab(".parting h3")).to_have_text("Turn 3: the request differed")
    await expect(tab(".parting mark")).to_have_text(["sunny", "rainy"])
    await expect(tab(".parting .sides a")).to_have_text(["weather(Answer 5)", "weather(Answer 6)"])
    assert await tab.fits_its_width()
    await tab(".parting .sides a").last.click()
    await expect(tab(".result").last).to_contain_text("It is rainy today")
    await tab.page.get_by_role("link", name="Previous turn").press("Enter")
    await expect(tab(".answer")).to_contain_text("Answer 3")
    await expect(tab("a[rel=prev]")).to_be_focused()
    await tab.page.reload()
    await expect(tab("#decision-title")).to_have_text("Turn 2 of conversation 1")

    command = await tab("#fork code").text_content()
    shell = await asyncio.create_subprocess_exec("bash", "-c", command, cwd=tmp_path, env=os.environ | env)
    assert (await shell.wait(), len(upstream.calls)) == (0, 9)
    assert json.loads(upstream.calls[6].body)["messages"][0]["content"] == TASK
    assert not (tmp_path / "ran").exists()


async def test_a_run_with_no_dollars_shows_its_tokens(proxy, upstream, visit):
    upstream.reply(answers.chat(cost=None))
    for _ in range(3):
        await proxy.ask(run="local")
    tab = await visit(proxy, view="view=runs")
    await expect(tab("#runs tbody .number")).to_have_text(["2 of 3", "30 tokens", "60 tokens"])


async def test_a_turn_shows_the_task_and_what_it_adds_though_results_come_as_the_user(proxy, visit):
    messages = []
    for text in ("The task", "Result 1", "Result 2", "Result 3"):
        messages.append({"role": "user", "content": text})
        reply = await proxy.ask(question(messages=messages), run="agent")
        messages.append(reply.json["choices"][0]["message"])
    tab = await visit(proxy, view="view=runs&show=agent")
    await tab.click("link", "Answer 4")
    await expect(tab("#conversation :is(.prose, summary)")).to_have_text(
        ["The task", "5 steps", "Result 3", "Answer 4"]
    )


async def test_a_labelled_run_links_responses_and_shows_failed_calls(proxy, upstream, visit):
    for previous in (None, "gen-1"):
        asked = {"model": "acme/small", "input": "And?", "previous_response_id": previous}
        await proxy.ask(asked, path="/v1/responses", run="a/b #1")
    upstream.reply(b'{"error": {"message": "No such model"}}', status=400)
    upstream.reply(answers.chat(""))
    for text in ("Bad?", "Empty?"):
        await proxy.ask(question(text), run="a/b #1")
    tab = await visit(proxy)
    await tab.open_request(1)
    await tab("#details").get_by_role("link", name="a/b #1").click()
    await expect(tab("#runs tbody .time")).to_have_text(["Turn 1", "Turn 2", "Turn 1", "Turn 1"])
    await expect(tab("#runs tbody .badge")).to_have_text(["miss", "miss", "400", "empty"])
    await tab("#runs tbody a").nth(2).click()
    await expect(tab(".answer")).to_contain_text("No such model")
    await expect(tab("#fork")).to_have_count(0)


async def test_a_batch_that_was_stored_by_input_is_not_said_to_be_lost(proxy, upstream, visit):
    data = [{"index": n, "embedding": [1, 2]} for n in range(2)]
    upstream.reply(json.dumps({"data": data, "usage": {"total_tokens": 2, "cost": 0.5}}).encode())
    for inputs in (["a", "b"], ["a"]):
        asked = {"model": "acme/embed", "input": inputs}
        await proxy.ask(asked, path="/v1/embeddings", run="index", embeddings="per-input")
    tab = await visit(proxy, view="view=runs&show=index")
    await tab("#runs tbody a").first.click()
    await expect(tab("#decision .absence")).to_contain_text("A batch of inputs")
    tab = await visit(proxy)
    await expect(tab("#unknown")).to_contain_text("or made of parts of batches")
