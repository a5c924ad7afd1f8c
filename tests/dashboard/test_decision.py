import json
from dataclasses import replace

from playwright.async_api import expect

from proxy.reports import entries
from storage.records import Filter
from tests import answers
from tests.client import KEY, question
from tests.dashboard.tab import PHONE
from tests.explain.team import AL, BO, team_proxy
from tests.records import miss

MARKUP = '<img src=x onerror="alert(1)"><b>&amp;</b>'


async def test_open_a_decision_see_why_it_missed_and_delete_it_for_its_caller_alone(proxy, visit):
    edited = question("Describe the weather in Bergen today.", seed=2**53 + 1)
    await proxy.ask(edited, key="sk-other")
    await proxy.ask(question("Describe the weather in Oslo today.", seed=2**53 + 1))
    await proxy.ask(edited)
    await proxy.ask(edited)
    tab = await visit(proxy)
    await tab.open_request(1)
    await expect(tab(".answer .prose")).to_have_text("Answer 3")
    await expect(tab(".user .prose")).to_have_text("Describe the weather in Bergen today.")
    await expect(tab("#entry-hits")).to_have_text("1")
    await expect(tab(".facts")).to_contain_text("fresh")
    await expect(tab(".difference > code")).to_have_text("/messages/0/content")
    await expect(tab("#why mark")).to_have_text(["Oslo", "Bergen"])
    await tab.page.get_by_text("All params as JSON").click()
    await expect(tab("#details pre")).to_contain_text(f'"seed": {2**53 + 1}')
    await tab.page.get_by_text("Raw body").click()
    await expect(tab("#details pre").last).to_have_text(answers.chat("Answer 3").decode())

    await tab("#why a").click()
    await expect(tab(".answer .prose")).to_have_text("Answer 2")
    await tab.page.go_back()
    await expect(tab(".answer .prose")).to_have_text("Answer 3")
    await tab.page.reload()
    await tab.click("button", "Delete this answer")
    await tab.click("button", "Keep")
    assert (await proxy.ask(edited)).cache == "hit"
    await tab.click("button", "Delete this answer")
    await tab.click("button", "Delete")
    await expect(tab("#decision-body")).to_contain_text("Deleted 1 answer. The next such request goes")
    assert (await proxy.ask(edited, key="sk-other", cache="only")).cache == "hit"
    assert (await proxy.ask(edited, key=KEY, cache="only")).status == 412

    tab.tolerated.append("404")
    await tab.page.reload()
    await expect(tab("#not-stored")).to_be_visible()
    await tab.page.goto(f"{proxy.origin}/#decision=../entries")
    await expect(tab("#decision-body")).to_contain_text("no valid signature")


async def test_markup_stays_text_and_long_names_fit_a_phone(start_proxy, upstream, visit):
    proxy = await start_proxy(stale_after_s=0)
    name = MARKUP + "#&=" + "W" * 150
    for user in ("a", MARKUP):
        upstream.reply(answers.chat(MARKUP))
        body = question(MARKUP, model=name, metadata={f"{MARKUP}_id": user}, user=user)
        await proxy.ask(body, intent=name, session=name)
    tab = await visit(proxy, **PHONE)
    for by in ("intent", "model", "session"):
        await tab(f"#by-{by} tbody a").click()
        await expect(tab(f"#by-{by} tr.current a")).to_have_text(name)
    await tab.shows_requests(2)
    await expect(tab(".chip bdi")).to_have_text([name] * 3)
    await expect(tab("#suggestions")).not_to_contain_text("Searching")
    assert await tab.fits_its_width()

    await tab.open_request()
    await expect(tab("#decision-title")).to_have_text(name)
    await expect(tab("#decision .prose")).to_have_text([MARKUP, MARKUP])
    await expect(tab("#why")).to_contain_text("<img src=x")
    await expect(tab(".facts")).to_contain_text("stale")
    assert await tab("main img, dialog img, b").count() == 0
    assert await tab.fits_its_width()


async def test_savings_within_reach_come_with_the_flag_to_copy(proxy, visit):
    for _ in range(2):
        await proxy.ask(question(user="a"))
    tab = await visit(proxy, permissions=["clipboard-read", "clipboard-write"])
    await expect(tab("#suggestions")).to_contain_text("No field")
    for user in "bc":
        await proxy.ask(question(user=user))
    await tab.polls_until_text("#suggestions", "2 misses")
    await expect(tab("#suggestions li p").first).to_have_text(
        "$0.000246 and 60 tokens went on 2 misses that differed only in /user."
    )
    await expect(tab("#suggestions li")).to_contain_text('/user: "a" → "b"')
    await tab.click("button", "Copy")
    await expect(tab("#suggestions button")).to_have_text("Copied")
    (suggestion,) = (await proxy.get("/explain")).json["suggestions"]
    assert await tab.page.evaluate("navigator.clipboard.readText()") == suggestion["flag"]


async def test_a_row_shows_the_answer_that_it_received_and_no_other(proxy, visit):
    await proxy.ask(question("An unrelated question about tides"))
    for controls in ({}, {"cache": "off"}, {"cache": "refresh"}):
        await proxy.ask(**controls)
    tab = await visit(proxy)
    await tab.open_request(0)
    await expect(tab(".answer .prose")).to_have_text("Answer 4")
    await expect(tab("#why")).to_contain_text("refresh")
    await expect(tab(".difference")).to_have_count(0)
    for row, fate in ((1, "was not stored"), (2, "replaced or deleted")):
        await tab.close_panel()
        await tab.open_request(row)
        await expect(tab("#not-stored")).to_contain_text(fate)
        await expect(tab(".user .prose")).to_have_text("Hi?")
        await expect(tab("#why")).not_to_contain_text("Comparing")
        await expect(tab(".answer, .difference")).to_have_count(0)

    tab.tolerated.append("404")
    await tab.click("button", "Delete the stored answer")
    await proxy.send("DELETE", "/entries?all=true")
    await tab.click("button", "Delete")
    await expect(tab("#decision-body")).to_have_text(
        "Nothing was deleted: it had already been deleted or replaced."
    )


async def test_of_one_prompt_in_many_sessions_the_served_answer_is_shown_and_deleted_alone(
    start_proxy, visit, monkeypatch
):
    monkeypatch.setattr(entries, "SHOWN_ANSWERS", 10)
    proxy = await team_proxy(start_proxy)
    await proxy.ask(key=BO, session="of-bo")
    for n in (*range(25), 0):
        await proxy.ask(key=AL, session=f"run-{n}")
    tab = await visit(proxy, AL)
    await tab.open_request()
    await expect(tab(".answer .prose")).to_have_text("Answer 2")
    await expect(tab("#decision-line")).to_contain_text("session run-0 · al, team ")
    await expect(tab("#others h3")).to_contain_text("24 other answers")
    await tab.click("button", "Delete this answer")
    await tab.click("button", "Delete")
    await expect(tab("#decision-body")).to_contain_text("The next such request goes to the upstream")
    assert [(await proxy.ask(key=AL, session=f"run-{n}")).cache for n in (0, 1)] == ["miss", "hit"]


async def test_a_delete_says_so_when_a_teammates_answer_may_still_serve(start_proxy, visit):
    proxy = await team_proxy(start_proxy)
    await proxy.ask(key=AL)
    (own,) = await proxy.service.store.entries.scan(Filter(), limit=1, bodies=True)
    paid = replace(miss(), signature=own.signature, labels=own.labels._replace(caller="bo"))
    await proxy.service.store.append(
        [paid], [replace(own, form="stream", labels=paid.labels, miss_id=paid.id)]
    )
    tab = await visit(proxy, AL)
    await tab.open_request(1)
    await tab.click("button", "Delete this answer")
    await tab.click("button", "Delete")
    await expect(tab("#decision-body")).to_contain_text(
        "may still be served: it has 1 answer that a teammate paid"
    )


async def test_far_apart_changes_get_small_marks_and_a_later_turn_leads_to_where_the_runs_parted(
    proxy, visit
):
    def prompt(day, time):
        return f"Today is {day}. " + "Answer with care and cite a source. " * 30 + f"今は14時{time}分です。"

    for day, time in (("Thursday", "03"), ("Friday", "05")):
        asked = question(prompt(day, time))
        reply = await proxy.ask(asked)
        asked["messages"] += [reply.json["choices"][0]["message"], {"role": "user", "content": "Go on."}]
        await proxy.ask(asked)
    tab = await visit(proxy)
    await tab.open_request()
    await expect(tab("#why a").first).to_have_text(reply.signature[:12])
    await expect(tab("#why mark")).to_have_text(["Thursday", "Friday", "14時03分", "14時05分"])
    await tab("#why a").first.click()
    await expect(tab("#details")).to_contain_text(reply.signature)


async def test_a_miss_is_not_blamed_on_an_unrelated_prompt(proxy, visit):
    for text in ("An unrelated question about tides", "Who wrote Hamlet?"):
        await proxy.ask(question(text))
    asked = await proxy.ask(question("Who wrote Hamlet?"), max_age=0)
    await proxy.send("DELETE", f"/entries/{asked.signature}")
    await proxy.ask(question("Who wrote Hamlet?"))
    await proxy.ask(question("Name three rivers."))
    tab = await visit(proxy)
    for row, cause in enumerate(("new", "deleted", "older")):
        await tab.open_request(row)
        await expect(tab("#why")).to_contain_text(cause)
        await expect(tab("#why :is(.difference, a)")).to_have_count(0)
        await tab.close_panel()


async def test_a_batch_of_embeddings_shows_its_inputs_and_what_was_reused(proxy, upstream, visit):
    upstream.reply(
        json.dumps(
            {"data": [{"index": n, "embedding": [n, 1]} for n in (0, 1)], "usage": answers.usage()}
        ).encode()
    )
    for inputs in (["Tides", "Moons"], ["Moons"]):
        await proxy.ask(
            {"model": "acme/small", "input": inputs}, path="/v1/embeddings", embeddings="per-input"
        )
    tab = await visit(proxy)
    tab.tolerated.append("404")
    await tab.open_request(0)
    await expect(tab(".facts")).to_contain_text("Saved, apportioned15 tokens")
    await tab.close_panel()
    await tab.open_request(1)
    await expect(tab("#inputs a")).to_have_text(["Tides", "Moons"])
    await tab("#inputs a").first.click()
    await expect(tab("#conversation .prose")).to_have_text(["Tides", "1 vector of 2 dimensions"])


async def test_a_hit_shows_what_was_masked_and_renamed(proxy, visit):
    for time, folder in (("14:03", "work-abcd"), ("15:20", "work-wxyz")):
        text = f"😀 At {time}, list {folder} please."
        reply = await proxy.ask(question(text), mask=r"\d\d:\d\d", rename=r"work-\w+")
    assert reply.cache == "hit"
    tab = await visit(proxy)
    await tab.open_request()
    await expect(tab(".user mark")).to_have_text(["14:03", "work-abcd"])
    await expect(tab("#marks .badge")).to_have_text(["masked", "renamed"])

    for day in ("2026-01-05", "2026-02-17"):
        system = {"role": "system", "content": f"Today's date is {day}."}
        await proxy.ask(
            {"model": "acme/small", "messages": [system, *question()["messages"]]}, preset="today"
        )
    await tab.close_panel()
    await tab.page.reload()
    await tab.open_request()
    await expect(tab("#marks .difference > p")).to_have_text("maskedby the preset today")


async def test_a_difference_shows_characters_that_cannot_be_seen(proxy, visit):
    for name, city in (("Ada Byron", "Malm\u00f6"), ("Ada\u200b Byron", "Malmo\u0308")):
        await proxy.ask(question(f"Write a short letter of thanks to {name} for the visit.", user=city))
    tab = await visit(proxy)
    await tab.open_request()
    for spelt in ("‹U+200B›", "‹U+00F6›", "o‹U+0308›"):
        await expect(tab("#why .difference mark").filter(has_text=spelt)).to_have_count(1)


async def test_deleted_text_leaves_the_list(proxy, visit):
    await proxy.ask(question("A secret"))
    tab = await visit(proxy)
    await tab.open_request()
    await tab.click("button", "Delete this answer")
    await tab.click("button", "Delete")
    await tab.polls_until_text("#recent", "No text to show")
