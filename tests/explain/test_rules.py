import pytest

from tests.client import question, runic
from tests.explain.agent import ROUTES, rules_of, run
from tests.explain.filling import advised, chat
from tests.relay.test_per_input import Embedder

EMBEDDINGS = "/api/v1/embeddings"
TOOK = r"--mask '(?at=tool-result)\bwhich took (\d[\d.,]* ?[mµ]?s)\b'"


def outputs(took):
    return ["def total(): ...", f"Compiled the cart, which took {took}", "Edited cart.py", "Done."]


def results(replies):
    return "".join(reply.cache[0] for reply in replies)


async def advice(proxy, **query):
    return (await proxy.get("/explain", params=query)).json


async def why(proxy, reply):
    return (await proxy.get(f"/explain/{reply.signature}")).json


@pytest.mark.parametrize("route", ROUTES)
async def test_the_parting_turn_is_found_and_its_flag_mends_the_run(start_proxy, proxy, route):
    first = await run(proxy, outputs("0.34s"), route=route)
    second = await run(proxy, outputs("1.5s"), route=route)
    assert results(second) == "hhmmm"
    (rule,), tokens = (await advice(proxy))["rules"], (await proxy.events())[0]["tokensSpent"]
    assert (rule["misses"], rule["tokensSpent"], rule["example"]) == (1, tokens, second[2].signature)
    assert (rule["followingMisses"], rule["followingCostUsd"]) == (2, pytest.approx(2 * rule["costUsd"]))

    parting, later = await why(proxy, second[2]), await why(proxy, second[4])
    assert (parting["nearest"], parting["partedAt"], parting["rule"]) == (first[2].signature, None, rule)
    assert (later["reason"], later["partedAt"]) == ("later-turn", second[2].signature)
    assert (await why(proxy, first[4]))["partedAt"] == first[0].signature

    mended = await start_proxy(rules=rules_of(rule["flag"]))
    assert (await advice(mended))["rules"] == []
    await run(mended, outputs("0.2s"), route=route)
    assert results(await run(mended, outputs("12.9s"), route=route)) == "hhhhh"


async def test_a_changed_result_shows_where_the_runs_parted_and_gets_no_offer(proxy):
    await run(proxy, ["cart.py", "8 passed in 0.34s", "Done."])
    second = await run(proxy, ["cart.py", "1 failed, 7 passed in 0.41s", "Done."])
    found = await advice(proxy)
    assert (found["rules"], found["suggestions"]) == ([], [])
    assert [d["path"] for d in (await why(proxy, second[2]))["differences"]] == ["/messages/5/content"]


async def test_a_resumed_run_first_misses_where_the_other_stopped(proxy):
    await run(proxy, outputs("1s")[:1])
    resumed = await run(proxy, outputs("1s"))
    assert [(await why(proxy, resumed[2]))[name] for name in ("reason", "partedAt")] == ["continued", None]
    assert (await why(proxy, resumed[4]))["partedAt"] == resumed[2].signature


async def test_under_a_rule_the_next_parting_is_found(proxy):
    for time, took in (("14:03", "1.1s"), ("15:20", "2s")):
        last = await run(proxy, outputs(took), system=f"The time is {time}", mask=r"\d+:\d+")
    assert [rule["flag"] for rule in (await advice(proxy))["rules"]] == [TOOK]
    assert (await why(proxy, last[4]))["partedAt"] == last[2].signature


async def test_a_flag_that_a_header_took_up_is_offered_only_for_later_misses_without_it(proxy):
    async def offered():
        return [(found["flag"], found["misses"]) for found in (await advice(proxy))["suggestions"]]

    for user in "abc":
        await proxy.ask(question(user=user))
    await proxy.ask(question("Another?", user="d"), ignore="/user")
    assert await offered() == []
    await proxy.ask(question(user="e"))
    assert await offered() == [("--ignore /user", 1)]


async def test_a_refused_request_is_told_its_rule(proxy):
    await proxy.ask(chat("Name a bird.", system="Sent at 14:03."))
    refused = await proxy.ask(chat("Name a bird.", system="Sent at 15:20."), cache="only")
    rule = (await why(proxy, refused))["rule"]
    assert rule["flag"] == r"--mask '(?at=system)(?m)^Sent at (\d+:\d+)\b'"
    assert rule["values"] == [{"what": "a time", "stored": "14:03", "sent": "15:20"}]
    assert rule["flag"] in refused.message and "runic learn" in refused.message


async def test_a_forgotten_preset_is_named_as_the_cause(proxy):
    await run(proxy, ["8 passed in 0.34s"], preset="shell")
    said = (await run(proxy, ["8 passed in 0.41s"]))[-1]
    assert "made with --preset shell, and this one was not" in (await why(proxy, said))["message"]


async def test_overlapping_batches_are_offered_per_input_until_it_is_taken_up(start_proxy):
    async with Embedder().serving() as embedder:
        proxy = await start_proxy(upstream=embedder.url)

        def embed(model, inputs, **controls):
            return proxy.ask({"model": model, "input": list(inputs)}, path=EMBEDDINGS, **controls)

        for model, inputs in (("a", "ab"), ("a", "cd"), ("a", "cd"), ("b", "ac")):
            await embed(model, inputs)
        assert (await advice(proxy))["rules"] == []
        shifted = await embed("a", "xab")
        (rule,) = (await advice(proxy))["rules"]
        assert (rule["flag"], rule["inputsRepeated"], rule["inputs"]) == ("--embeddings per-input", 2, 3)
        assert (rule["invalidates"]["entries"], (await why(proxy, shifted))["rule"]) == (1, rule)
        assert (await advice(await start_proxy(per_input=True)))["rules"] == []

        await embed("a", "ab", embeddings="per-input")
        last = await embed("a", "yab", embeddings="per-input")
        assert (embedder.batches[-1], (await advice(proxy))["rules"]) == (["y"], [])
        found = await proxy.get(f"/explain/{last.signature}?miss={(await proxy.events())[-1]['id']}")
        assert found.json["reason"] == "new-inputs"


async def test_the_command_follows_a_later_turn_back_to_the_parting(proxy, store_path):
    await run(proxy, outputs("0.34s"))
    second = await run(proxy, outputs("1.5s"))
    tip = (
        "1 miss differed only in a duration: 30 tokens, $0.000123\n"
        f"  {TOOK}\n"
        "  a duration: 0.34s → 1.5s\n"
        "  After that, 2 later turns missed too: 60 tokens, $0.000246\n"
    )
    one = (await runic("explain", second[4].signature, "--store", store_path)).out
    assert all(part in one for part in (f"first missed at {second[2].signature[:12]}", "took 1.5s", tip))
    assert (await runic("explain", "--store", store_path)).out.startswith(tip)


@pytest.mark.parametrize("route", ROUTES)
async def test_the_presets_for_the_later_turns_come_with_those_for_the_first(start_proxy, proxy, route):
    def rerun(proxy, day):
        system = f" - Primary working directory: /srv/run{day}/shop\nToday's date is 2026-03-0{day}."
        said = [f"Read /srv/run{day}/shop/cart.py", f"8 passed in 0.{day}1s", "Done."]
        return run(proxy, said, route=route, system=system)

    for day in (1, 2):
        await rerun(proxy, day)
    (rule,) = (await advice(proxy))["rules"]
    assert (rule["flag"], rule["followingMisses"]) == ("--preset claude-code,shell,today", 3)
    partly = await start_proxy(rules=rules_of("--preset today"))
    assert [rule["flag"] for rule in (await advice(partly))["rules"]] == ["--preset claude-code,shell"]
    mended = await start_proxy(rules=rules_of(rule["flag"]))
    assert [results(await rerun(mended, day)) for day in (3, 4)] == ["hhhh", "hhhh"]


async def test_an_id_that_is_most_of_a_prompt_does_not_make_it_new(proxy):
    for run_id in ("0b8f6c1e52aa4c7d9d117f3a2b9c4e50", "e41d07aa9b3c4f028a6ec05d91f2b7a3"):
        reply = await proxy.ask(question(f"Run id: {run_id}\nSay hi."))
    assert (await why(proxy, reply))["rule"]["flag"] == r"--rename '(?at=user)(?m)^Run id: ([0-9a-f]{32})\b'"


async def test_a_reminder_on_the_last_message_does_not_hide_the_later_turns():
    runs = [
        chat(*said[:-1], f"{said[-1]}\n\nRemember the rules.", system=f"The time is {time}.")
        for time in ("14:03", "15:20")
        for said in (["Read it.\n\nAll of it."], ["Read it.\n\nAll of it.", f"Done at {time}.", "Fix it."])
    ]
    (rule,) = (await advised(*runs)).rules
    assert (len(rule.missed), len(rule.following)) == (1, 1)


async def test_a_rule_for_a_later_turn_does_not_reach_the_question():
    runs = [
        chat(*said, system=f"The time is {time}.")
        for time, took in (("14:03", "0.9 s"), ("15:20", "1.4 s"))
        for said in (["Build it."], ["Build it.", f"Worded at {took}.", f"The build took {took}"])
    ]
    (rule,) = (await advised(*runs)).rules
    assert "(?at=follow-up)" in rule.flag and "(?at=user)" not in rule.flag


async def test_a_forgotten_preset_is_named_though_only_a_field_that_it_ignores_differs(proxy):
    system = " - Primary working directory: /srv/one/shop"
    await proxy.ask(chat("Hi?", system=system, metadata={"user_id": "a"}), preset="claude-code")
    refused = await proxy.ask(chat("Hi?", system=system, metadata={"user_id": "b"}), cache="only")
    assert "made with --preset claude-code, and this one was not" in refused.message


async def test_advice_goes_on_where_a_rule_reached_back(proxy):
    await run(proxy, outputs("0.34s"), system="You fix code for Al.")
    rerun = await run(proxy, outputs("1.5s"), system="You fix code for Bo.", rename=r"for (\w+)\.")
    assert results(rerun) == "hhmmm"
    assert [rule["flag"] for rule in (await advice(proxy))["rules"]] == [TOOK]
