"""What the flags of `runic run` do to its requests, on a store of its own and through a team's server."""

import asyncio
import functools
import re

import pytest

from benchmarks.ports import free_port
from tests import answers
from tests.client import KEY, question, runic
from tests.run.rig import batch, running, text

DATED = ("--mask", r"\d{4}-\d\d-\d\d")


@pytest.fixture(params=["store", "server"])
async def run(request, upstream, store_path, start_proxy):
    if request.param == "store":
        return functools.partial(running, "--store", store_path, "--upstream", upstream.url)
    return functools.partial(running, "--server", f"{(await start_proxy()).origin}/api/v1")


async def converse(client, *asked):
    """Hold one conversation, and return its answers."""
    messages = []
    for content in asked:
        messages.append({"role": "user", "content": content})
        reply = await client.ask(question(messages=messages))
        if reply.status != 200:
            break
        messages.append({"role": "assistant", "content": text(reply)})
    return [message["content"] for message in messages[1::2]]


def said(client):
    return " ".join(client.err.split())


async def test_repeats_are_samples_unless_they_ask_for_one_answer(run, upstream):
    one_answer = [
        {"body": question(temperature=0)},
        {"body": question(seed=0)},
        {"body": question("Named"), "sample": 0},
        {"body": question("Own"), "intent": "own", "params": '{"n": 1}'},
        {"body": batch("a"), "path": "/api/v1/embeddings"},
    ]
    for expected in ("miss", "hit"):
        async with run() as client:
            replies = [await client.ask(question(temperature=1)) for _ in range(2)]
            replies += await asyncio.gather(*(client.ask(question(temperature=1)) for _ in range(3)))
            assert sorted(map(text, replies)) == [f"Answer {n}" for n in range(1, 6)]
            assert {reply.cache for reply in replies} == {expected}
            for request in one_answer:
                assert [(await client.ask(**request)).cache for _ in range(2)] == [expected, "hit"]
    async with run("--repeats", "SAME") as client:
        assert {text(await client.ask(question(temperature=1))) for _ in range(2)} == {"Answer 1"}
    async with run(env={"RUNIC_REPEATS": "fresh"}) as client:
        assert [(await client.ask(question(temperature=0))).cache for _ in range(2)] == ["hit", "miss"]


@pytest.mark.parametrize("stream", [False, True])
async def test_a_failure_uses_up_no_number_and_a_named_sample_is_not_handed_out(run, upstream, stream):
    async with run() as client:
        upstream.reply(b"{}", status=429)
        upstream.reply(*(answers.chat_stream("") if stream else [answers.chat("")]))
        first = [(await client.ask(question(stream=stream))).body for _ in range(3)][-1]
        named = await client.ask(question(stream=stream), sample=1)
        third = await client.ask(question(stream=stream))
        assert (named.cache, third.cache) == ("miss", "miss")
    async with run("--offline") as client:
        again = [(await client.ask(question(stream=stream))).body for _ in range(3)]
    assert (again, client.status, len(upstream.calls)) == ([first, named.body, third.body], 0, 5)


async def test_a_session_is_an_independent_trial_and_a_refresh_replaces(run, upstream):
    async def answers_under(*flags):
        async with run(*flags) as client:
            asked = [{}, {}, {"session": "own"}]
            return [text(await client.ask(question(temperature=0), **each))[-1] for each in asked]

    assert await answers_under() == ["1", "1", "2"]
    assert await answers_under("--session", "é trial") == ["3", "3", "2"]
    assert await answers_under("--refresh") == ["4", "4", "5"]
    assert await answers_under() == ["4", "4", "5"]
    assert await answers_under("--session", "é trial") == ["3", "3", "5"]


async def test_artifacts_are_kept_under_the_runs_session(run):
    decision = {"intent": "plan", "params": {}}
    async with run("--session", "trial") as client:
        await client.ask(decision | {"artifact": 1, "tokensSpent": 5}, path="/decisions/store")
        await client.ask()
    assert "2 misses spent 35 tokens" in said(client)
    for flags, found in (((), False), (("--session", "trial"), True)):
        async with run(*flags) as client:
            assert (await client.ask(decision, path="/decisions/lookup")).json["hit"] is found


async def test_a_fork_asks_afresh_from_its_call_replaces_nothing_and_replays_free(run, upstream):
    async def answers_under(*flags):
        async with run(*flags) as client:
            await client.get("/api/v1/models")  # No model call, so it does not count.
            return [answer[-1] for answer in await converse(client, "a", "b", "c")]

    assert await answers_under() == ["2", "3", "4"]
    forked = await answers_under("--fork", 2, "--name", "other")
    assert forked == ["2", "6", "7"]
    assert await answers_under("--fork", 2, "--name", "other") == forked
    assert await answers_under("--fork", 2, "--session", "other") == forked
    assert await answers_under() == ["2", "3", "4"]
    async with run("--fork", 3) as client:
        assert (await converse(client, "a", "b", "c"))[:2] == ["Answer 2", "Answer 3"]
    assert re.search(
        r"at call 3: the same request got another answer.*add --session [0-9a-f]{8}", said(client)
    )
    assert sum(call.method == "POST" for call in upstream.calls) == 6


async def test_a_paid_call_that_is_only_relayed_counts_towards_a_fork(run):
    for flags, expected in (((), ["miss", "miss"]), (("--fork", 3), ["hit", "miss"])):
        async with run(*flags) as client:
            await client.ask({"input_file_id": "f"}, path="/api/v1/batches")
            assert [(await client.ask(question(each))).cache for each in "ab"] == expected


async def test_a_trial_and_a_fork_can_be_forked(run, upstream):
    async def answers_under(*flags):
        async with run(*flags) as client:
            got = "".join(answer[-1] for answer in await converse(client, "a", "b", "c"))
        return got, re.findall(r"parted from run (\S+) at call (\d)", said(client))

    for number in range(1, 10):
        upstream.reply(answers.chat(f"Answer {number}"))
    await answers_under("--session", "é 1", "--name", "trial")
    await answers_under()
    of_trial = ("--fork", "0=é 1", "--fork")
    assert await answers_under(*of_trial, 2, "--name", "b") == ("178", [("trial", "2")])
    assert await answers_under(*of_trial, "2=b", "--fork", "3=c") == ("179", [("b", "3")])
    assert await answers_under(*of_trial, "2=b", "--fork", 3, "--session", "c") == ("179", [])


async def test_a_run_keeps_the_flags_that_lead_a_fork_along_it(store_path):
    async with running("--store", store_path, "--fork", "0=trial", "--fork=2", "--name", "b"):
        pass
    shown = await runic("runs", "show", "--store", store_path, "--json")
    assert shown.json["options"]["flags"] == ["--store", str(store_path), "--fork=0=trial", "--fork=2=b"]


async def test_a_budget_stops_misses_and_not_hits_and_fails_the_run(run, upstream):
    for _ in range(9):
        upstream.reply(answers.chat(cost=0.1))
    async with run("--budget", "$0.25") as client:
        replies = await asyncio.gather(*(client.ask(question(str(n), seed=1)) for n in range(9)))
        assert sorted(reply.status for reply in replies) == [200] * 3 + [402] * 6
        paid = next(n for n, reply in enumerate(replies) if reply.status == 200)
        assert (await client.ask(question(str(paid), seed=1))).cache == "hit"
    assert (client.status, len(upstream.calls)) == (1, 3)
    assert "3 misses spent 90 tokens ($0.30)" in said(client) and "--budget" in said(client)
    async with run("--budget", "0") as client:
        assert (await client.ask(question(str(paid), seed=1))).cache == "hit"
    assert client.status == 0


async def test_a_budget_is_one_for_all_of_a_runs_keys(run, upstream):
    for _ in range(6):
        upstream.reply(answers.chat(cost=0.1))
    async with run("--budget", "0.25") as client:
        replies = [await client.ask(question(str(n)), key=f"sk-or-key-{n % 2}") for n in range(6)]
    assert [reply.status for reply in replies] == [200] * 3 + [402] * 3
    assert client.status == 1 and "3 misses spent 90 tokens ($0.30)" in said(client)


async def test_parallel_calls_with_several_keys_share_the_budget_and_hits_go_on(run, upstream):
    for _ in range(9):
        upstream.reply(answers.chat(cost=0.1))
    async with run("--budget", "0.25") as client:
        asked = [{"body": question(str(n), seed=1), "key": f"sk-or-key-{n % 3}"} for n in range(9)]
        replies = await asyncio.gather(*(client.ask(**each) for each in asked))
        statuses = [reply.status for reply in replies]
        assert sorted(statuses) == [200] * 3 + [402] * 6
        assert "has spent $0.30 of its $0.25" in replies[statuses.index(402)].message
        assert (await client.ask(**asked[statuses.index(200)])).cache == "hit"
    assert (client.status, len(upstream.calls)) == (1, 3)


async def test_the_receipt_counts_the_calls_of_unknown_cost(run, upstream):
    upstream.reply(answers.chat(cost=None))
    async with run() as client:
        await client.ask()
    assert "With no cost: 1." in said(client)


async def test_a_fork_is_compared_with_its_own_run_and_not_with_a_trial(run, upstream):
    for number in range(5):
        upstream.reply(answers.chat(f"Answer {number}"))
    for flags in (("--name", "first"), ("--session", "trial"), ("--fork", 2)):
        async with run(*flags) as client:
            await converse(client, "a", "b")
    assert "parted from run first at call 2" in said(client)


async def test_a_fork_under_a_new_rule_parts_by_its_answer(run, upstream):
    for answer, day, flags in (("Left", "2026-01-01", ()), ("Right", "2026-02-03", ("--fork", 1, *DATED))):
        upstream.reply(answers.chat(answer))
        async with run(*flags) as client:
            await converse(client, f"Plan for {day}.")
    assert re.search('the same request got another answer.*before "Left".*now "Right"', said(client))


async def test_the_receipt_says_where_it_parted_and_offline_previews_the_bill(run):
    async with run("--name", "first") as client:
        await converse(client, "Plan it.", "Use the red one.", "Go on.")
    assert "run first: 3 misses spent 90 tokens" in said(client) and "parted" not in said(client)
    for _ in range(2):  # The second is compared with the paid run too, and not with the one that failed.
        async with run("--offline") as client:
            await converse(client, "Plan it.", "Use the blue one.", "Go on.")
        assert client.status == 1
        assert re.search("parted from run first at call 2: the request changed.*red.*blue", said(client))
        assert "the rest of run first was 2 calls that cost 60 tokens ($0.000246)" in said(client)


async def test_the_receipt_says_why_an_answer_could_not_serve_under_a_rule(run, upstream):
    for folder in ("/app", "/work"):
        upstream.reply(answers.chat(f"Open {folder}/login."))
        async with run("--rename", r"in (/\w+)") as client:
            await converse(client, f"You are in {folder} now.")
    assert re.search("at call 1: the request changed.*/app.*/work.*cannot serve under a rule", said(client))


async def test_rules_hold_and_are_counted(run, upstream, tmp_path):
    for name, day, expected in (("one", "2026-01-01", "miss"), ("two", "2026-02-03", "hit")):
        (folder := tmp_path / f"project-{name}").mkdir()
        async with run(*DATED, "--preset", "cwd", "--ignore", "/user", cwd=folder) as client:
            assert (await client.ask(question(f"On {day} in {folder}/a.py", user=name))).cache == expected
    assert "1 hit, 1 under a rule, saved" in said(client)


async def test_an_offline_run_that_saw_no_request_fails(run):
    async with run("--offline") as client:
        pass
    assert client.status == 1 and "no request reached the proxy" in client.err


async def test_a_server_keeps_each_run_apart_with_its_command_and_status(start_proxy):
    server = await start_proxy()
    for status in (3, 0):
        async with running("--server", server.origin, "--name", "nightly/é", status=status) as client:
            await client.ask()
    newer, older = (await server.get("/runs")).json["runs"]
    assert [(run["name"], run["exitStatus"], run["hits"]) for run in (older, newer)] == [
        ("nightly/é", 3, 0),
        ("nightly/é", 0, 1),
    ]
    assert newer["command"][1] == "-ISc"


async def test_the_runs_commands_read_a_server_with_the_key_that_is_named(start_proxy):
    server = await start_proxy()
    for name, asked in (("a/é", "red"), ("b?", "blue")):
        async with running("--server", server.origin, "--name", name) as client:
            await converse(client, asked)

    async def runs(*arguments, key=KEY):
        return await runic(
            "runs", *arguments, "--key-env", "K", env={"K": key, "RUNIC_SERVER": server.origin}
        )

    assert (await runs("list", "--json")).json == (await server.get("/runs")).json
    assert "blue → Answer 2" in (await runs("show")).out
    assert "red → Answer 1" in (await runs("show", "a/é")).out
    assert re.search("A is a/é.*B is b.*red.*blue", (await runs("diff")).out, re.DOTALL)
    assert "no run 'b?'" in (await runs("show", "b?", key="sk-or-another")).err
    assert "--key-env" in (await runs("list", key="")).err
    assert "no header can carry" in (await runs("list", key="sk-or\nbroken")).err
    assert (await runs("list", "--json", key=f" {KEY}\r\n")).json == (await server.get("/runs")).json


async def test_a_server_that_is_not_runic_is_named(upstream):
    ran = await runic("runs", "list", "--server", upstream.url, "--key-env", "K", env={"K": KEY})
    assert ran.status and "Is it Runic?" in ran.err and "Traceback" not in ran.err


async def test_a_server_that_is_down_is_named():
    async with running("--server", f"http://127.0.0.1:{free_port()}") as client:
        reply = await client.ask()
    assert reply.status == 502 and "--server" in reply.message and "missing" in client.err


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (("--fork", "0"), "--fork"),
        (("--fork", "2="), "--fork"),
        (("--fork", "2", "--fork", "3"), "needs its session"),
        (("--budget", "lots"), "--budget"),
        (("--name", " "), "--name"),
        (("--refresh", "--offline"), "--offline"),
        (("--server", "team.internal"), "not a URL"),
        (("--server", "http://127.0.0.1:1", "--price", "m=1,2"), "--price cannot"),
    ],
)
async def test_a_bad_flag_stops_it_before_the_command(flags, complaint):
    ran = await runic("run", *flags, "--", "echo", "started")
    assert ran.status and complaint in ran.err and not ran.out
