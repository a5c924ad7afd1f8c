"""Listing, showing and comparing runs, by route and by command."""

import json

from storage.records import Filter
from tests import answers
from tests.client import question, runic
from tests.records import settlement
from tests.run.rig import text


class Talk:
    """One conversation of a run."""

    def __init__(self, proxy, run, **controls):
        self.proxy, self.controls, self.messages = proxy, {"run": run, **controls}, []

    async def say(self, *contents):
        for content in contents:
            asked = [*self.messages, {"role": "user", "content": content}]
            reply = await self.proxy.ask(question(messages=asked), **self.controls)
            if reply.status == 200 and text(reply):
                self.messages = [*asked, {"role": "assistant", "content": text(reply)}]


async def calls(proxy, run, *fields):
    return [tuple(call[name] for name in fields) for call in (await proxy.get(f"/runs/{run}")).json["calls"]]


async def partings(proxy, a, b):
    found = (await proxy.get(f"/runs/{a}/diff/{b}")).json["partings"]
    return [(each["a"], each["b"], each["cause"]) for each in found]


async def test_a_run_reads_as_its_conversations_and_a_retry_keeps_its_turn(proxy, upstream):
    one, two = Talk(proxy, "r"), Talk(proxy, "r")
    await one.say("Plan")
    await proxy.get("/api/v1/models", headers={"X-Runic-Run": "r"})
    await two.say("Judge")
    upstream.reply(b"{}", status=429)
    upstream.reply(answers.chat(""))
    upstream.reply(answers.chat("Paris", tool=True).replace(b'"content": null', b'"content": "On it"'))
    await one.say("Go", "Go", "Go")
    await two.say("Again")
    assert await calls(proxy, "r", "n", "step", "forkAt", "conversation", "turn", "kind", "retried") == [
        (1, 1, 1, 1, 1, "miss", False),
        (2, 3, 2, 2, 1, "miss", False),
        (3, 4, 3, 1, 2, "failed", True),
        (4, 5, 3, 1, 2, "miss", True),
        (5, 6, 3, 1, 2, "miss", False),
        (6, 7, 4, 2, 2, "miss", False),
    ]
    assert (await calls(proxy, "r", "answerPreview"))[4] == ("weather(Paris)",)
    step = (await proxy.get("/runs/r/steps/5")).json
    assert (step["params"]["messages"][-1]["content"], step["body"]) == ("Go", answers.chat("").decode())
    assert (await proxy.summary(run="r"))["misses"] == (await proxy.get("/runs/r")).json["misses"] == 5


async def test_each_conversation_parts_once_however_they_interleave(proxy):
    for opening in ("Plan the trip", "Judge the essay", "Sum the bill", "Only here"):
        await Talk(proxy, "a").say(opening, "Next", "Last")
    await Talk(proxy, "b", session="other").say("Sum the bill", "Next")
    await Talk(proxy, "b").say("Judge the essay", "Next", "Last", "Extra")
    await Talk(proxy, "b").say("Plan the trip", "Something else", "Last")
    assert await partings(proxy, "a", "b") == [
        (7, 1, "answer"),
        (None, 6, "request"),
        (2, 8, "request"),
        (10, None, "request"),
    ]
    found = (await proxy.get("/runs/a/diff/b")).json
    changed = found["partings"][2]
    assert changed["differences"] == [
        {"path": "/messages/2/content", "stored": "Next", "sent": "Something else"}
    ]
    assert [changed["after"][side]["calls"] for side in "ab"] == [[2, 3], [8, 9]]
    assert changed["after"]["b"]["costSpentUsd"] == 2 * answers.COST
    assert found["partings"][0]["differences"][0]["stored"] == "Answer 7"
    assert await partings(proxy, "a", "a") == []


async def test_changed_openings_are_paired_by_likeness_and_a_retried_failure_is_no_parting(proxy, upstream):
    upstream.reply(b"{}", status=500)
    await Talk(proxy, "a").say("Same", "Same")
    for run, openings in (
        ("a", ["Rate the red car", "Write a poem"]),
        ("b", ["Write a song", "Rate the blue car"]),
    ):
        for opening in openings:
            await Talk(proxy, run).say(opening)
    await Talk(proxy, "b").say("Same")
    assert await partings(proxy, "a", "b") == [(4, 1, "request"), (3, 2, "request")]


async def test_a_miss_continues_the_hits_under_a_rule_before_it(proxy):
    for run, job, last in (("a", "job-a1b2c3", "Old"), ("b", "job-d4e5f6", "New")):
        await Talk(proxy, run, rename="job-[0-9a-f]{6}").say(f"Run {job}", "Next", last)
    assert await calls(proxy, "b", "kind", "conversation", "turn") == [
        ("hit", 1, 1),
        ("hit", 1, 2),
        ("miss", 1, 3),
    ]
    assert (await calls(proxy, "b", "preview"))[0] == ("Run job-d4e5f6",)
    (parting,) = (await proxy.get("/runs/a/diff/b")).json["partings"]
    assert (parting["b"], [each["path"] for each in parting["differences"]]) == (3, ["/messages/4/content"])


async def test_a_hit_shows_its_own_values_though_the_stored_ones_were_all_the_same(proxy, upstream):
    upstream.reply(answers.chat("Started job-a1b2c3."))
    for run, job, times in (("a", "job-a1b2c3", (10, 10, 10)), ("b", "job-d4e5f6", (10, 11, 12))):
        talk = Talk(proxy, run, rename="job-[0-9a-f]{6}", mask="09:[0-9]{2}")
        await talk.say(*(f"Check {job} at 09:{minute}" for minute in times), f"End {run}")
    assert await calls(proxy, "b", "kind", "conversation", "turn", "preview", "answerPreview") == [
        ("hit", 1, 1, "Check job-d4e5f6 at 09:10", "Started job-d4e5f6."),
        ("hit", 1, 2, "Check job-d4e5f6 at 09:11", "Answer 2"),
        ("hit", 1, 3, "Check job-d4e5f6 at 09:12", "Answer 3"),
        ("miss", 1, 4, "End b", "Answer 5"),
    ]
    assert await partings(proxy, "a", "b") == [(4, 4, "request")]
    step = (await proxy.get("/runs/b/steps/1")).body
    assert (step.count(b"job-d4e5f6"), step.count(b"job-a1b2c3")) == (2, 0)


async def test_a_late_cost_shows_on_its_miss_and_on_the_hit_before_it(proxy, upstream):
    upstream.reply(answers.chat(cost=None))
    for _ in range(2):
        await proxy.ask(run="r")
    assert await calls(proxy, "r", "kind", "costKnown") == [("miss", False), ("hit", False)]
    ((_, paid),) = await proxy.service.store.ledger.page(Filter(kind="miss"), limit=1)
    await proxy.service.store.append([settlement(paid, cost=250_000_000)])
    assert await calls(proxy, "r", "costUsd", "costKnown") == [(0.25, True)] * 2


async def test_a_run_is_private_and_erasing_an_entry_erases_it_there(proxy):
    await Talk(proxy, "a/é").say("A secret plan")
    await Talk(proxy, "b").say("A secret plan")
    assert (await proxy.get("/runs", key="sk-other")).json["runs"] == []
    ending = {"command": ["x"], "exitStatus": 0}
    for method, path in (("GET", "b"), ("GET", "b/steps/1"), ("GET", "b/diff/b"), ("PUT", "b")):
        assert (await proxy.send(method, f"/runs/{path}", ending, key="sk-other")).status == 404
        assert (await proxy.send(method, f"/runs/{path}", ending, key=None)).status == 401
    assert (await proxy.send("PUT", "/runs/b", {"command": "x"})).status == 400
    assert b"secret" in (await proxy.get("/runs/a%2F%C3%A9")).body
    await proxy.send("DELETE", "/entries?all=true")
    for path in ("a%2F%C3%A9", "b", "b/steps/1", "a%2F%C3%A9/diff/b"):
        reply = await proxy.get(f"/runs/{path}")
        assert reply.status == 200 and b"secret" not in reply.body and b"Answer" not in reply.body
    assert await calls(proxy, "b", "kind", "erased") == [("hit", True)]


async def test_the_commands_default_to_the_last_run_and_the_one_of_its_command_before(proxy, store_path):
    async def runs(*arguments):
        return await runic("runs", *arguments, "--store", store_path)

    assert "no run yet" in (await runs("show")).err
    for name, command, asked in (("one", "x", "red"), ("other", "y", "green"), ("two", "x", "\x1b[31mblue")):
        await Talk(proxy, name).say("Hello", asked)
        await proxy.send("PUT", f"/runs/{name}", {"command": [command], "exitStatus": 0})
    for arguments, route in ((["list"], ""), (["show"], "/two"), (["diff"], "/one/diff/two")):
        assert (await runs(*arguments, "--json")).json == json.loads((await proxy.get(f"/runs{route}")).body)
    shown = [(await runs(*each)).out for each in (["list"], ["show", "one"], ["diff", "other", "two"])]
    assert "other" in shown[0] and "Hello → Answer 1" in shown[1] and "green" in shown[2]
    assert "\x1b" not in "".join(shown)
    assert "first run of its command" in (await runs("diff", "other")).err


async def test_a_hit_under_a_rule_is_compared_as_it_was_sent_and_gets_no_advice(proxy):
    await Talk(proxy, "first").say("Paint job-a1b2c3 red")
    await Talk(proxy, "a").say("Paint job-000001 blue")
    await Talk(proxy, "b", rename="job-[0-9a-f]{6}").say("Paint job-d4e5f6 red")
    assert await calls(proxy, "b", "kind") == [("hit",)]
    (parting,) = (await proxy.get("/runs/a/diff/b")).json["partings"]
    assert (parting["differences"][0]["sent"], parting["conclusion"]) == ("Paint job-d4e5f6 red", [])


async def test_a_refusal_is_no_answer_and_a_refused_listing_no_call(proxy):
    await Talk(proxy, "a").say("Plan")
    await proxy.get("/api/v1/models", headers={"X-Runic-Run": "b", "X-Runic-Cache": "only"})
    await Talk(proxy, "b", session="other", cache="only").say("Plan")
    (parting,) = (await proxy.get("/runs/a/diff/b")).json["partings"]
    assert (parting["b"], parting["differences"]) == (1, [{"path": "/status", "stored": 200, "sent": 412}])


async def test_a_miss_continues_the_hits_whose_ignored_fields_differed(proxy):
    said = [{"role": ("user", "assistant")[n % 2], "content": f"Turn {n}"} for n in range(13)]
    for run, controls in (("a", {}), ("b", {"ignore": "/messages/*/id"})):
        for count in range(1, len(said) + 1, 2):
            messages = [turn | {"id": run} for turn in said[:count]]
            await proxy.ask(question(messages=messages), run=run, **controls)
        said[-1]["content"] = "Something else"
    assert await calls(proxy, "b", "kind", "turn") == [*(("hit", n) for n in range(1, 7)), ("miss", 7)]
    assert await partings(proxy, "a", "b") == [(7, 7, "request")]
