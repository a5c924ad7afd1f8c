from proxy.util.rules import Rules
from tests.client import KEY, question
from tests.explain.team import ADMIN, AL, BO, team_proxy


async def why(proxy, reply, key=KEY, **query):
    return await proxy.get(f"/explain/{reply.signature}", key=key, params=query)


async def test_a_miss_is_compared_with_earlier_entries_only(proxy):
    first, second = await proxy.ask(question("One?")), await proxy.ask(question("Two?"))
    await proxy.ask(question("Two!"))
    changes = [{"before": "", "stored": "One", "sent": "Two", "after": "?"}]
    assert (await why(proxy, second)).json == {
        "nearest": first.signature,
        "differences": [{"path": "/messages/0/content", "stored": "One?", "sent": "Two?"}],
        "edits": [{"path": "/messages/0/content", "changes": changes, "changesLeftOut": 0}],
        "differencesLeftOut": 0,
        "other": [],
        "searched": 1,
        "stoppedEarly": False,
        "paramsMissing": False,
        "reason": "changed",
        "message": f"The nearest entry, {first.signature[:12]}, differs in 1 place.",
        "partedAt": None,
        "rule": None,
    }
    assert (await why(proxy, first)).json["nearest"] is None


async def test_the_latest_miss_of_a_signature_is_the_one_explained(proxy):
    await proxy.ask()
    again = await proxy.ask(session="b")
    assert (await why(proxy, again)).json["other"] == [{"what": "session", "stored": "default", "sent": "b"}]
    await proxy.ask(session="b", sample=1, cache="only")
    assert (await why(proxy, again)).json["other"] == [{"what": "sample", "stored": 0, "sent": 1}]


async def test_a_412_shows_the_edit_and_can_be_explained(proxy):
    stored = await proxy.ask(question("Background. " * 500 + "Answer in French."))
    refused = await proxy.ask(question("Background. " * 500 + "Answer in German."), cache="only")
    assert refused.status == 412 and len(refused.message) < 400
    assert all(part in refused.message for part in (refused.signature, "in French.", "in German."))
    assert (await why(proxy, refused, None)).status == 401
    assert (await why(proxy, refused)).json["nearest"] == stored.signature
    assert (await why(proxy, refused, "other")).status == 404


async def test_a_suggested_flag_gives_the_hits_that_it_promised(start_proxy, proxy):
    bodies = [question(metadata={"user_id": str(n)}) for n in range(3)]
    for body in bodies:
        await proxy.ask(body)
    (found,) = (await proxy.get("/explain")).json["suggestions"]
    assert (found["paths"], found["misses"], found["tokensSpent"]) == (["/metadata/user_id"], 2, 60)
    mended = await start_proxy(rules=Rules(ignore=found["paths"]))
    assert [(await mended.ask(body)).cache for body in bodies] == ["hit"] * 3
    for query in ("intent=x", "model=x", "session=x", "caller=x", "until=1h", "since=2999-01-01"):
        assert (await proxy.get(f"/explain?{query}")).json["suggestions"] == []


async def test_without_kept_params_it_says_so(start_proxy):
    proxy = await start_proxy(keep_params=False)
    await proxy.ask(question(user="a"))
    found = (await why(proxy, await proxy.ask(question(user="b")))).json
    assert (found["nearest"], found["paramsMissing"]) == (None, True)
    assert (await proxy.get("/explain")).json["paramsMissing"]
    assert "--no-keep-params" in (await proxy.ask(cache="only")).message


async def test_bad_requests(proxy):
    for target in ("/abc", f"/{'0' * 64}?intent=a", "?since=soon", "?intent=", "?limit=1"):
        assert (await proxy.get(f"/explain{target}")).status == 400, target
    assert (await proxy.get(f"/explain/{'0' * 64}")).status == 404


async def test_scopes_are_never_compared_and_the_parameter_only_narrows(start_proxy):
    proxy = await team_proxy(start_proxy)
    first, second = await proxy.ask(question(user="a")), await proxy.ask(question(user="b"))
    await proxy.ask(question(user="b"), key="other")
    scope = (await proxy.events())[0]["scope"]
    assert (await why(proxy, second, ADMIN)).json["nearest"] is None
    assert (await why(proxy, second, ADMIN, scope=scope)).json["nearest"] == first.signature
    assert (await why(proxy, second, "other", scope=scope)).status == 404
    assert (await why(proxy, second, None)).status == 401
    counts = [
        len((await proxy.get("/explain", key=key)).json["suggestions"]) for key in (KEY, "other", ADMIN)
    ]
    assert counts == [1, 0, 1]


async def test_a_member_learns_nothing_of_what_a_teammate_paid_for(start_proxy):
    proxy = await team_proxy(start_proxy)
    theirs = await proxy.ask(question(user="private"), key=AL)
    their_refused = await proxy.ask(question(user="also private"), key=AL, cache="only")
    refused = await proxy.ask(question(user="x"), key=BO, cache="only")
    own = await proxy.ask(question(user="y"), key=BO)
    assert "private" in their_refused.message and "private" not in refused.message
    assert [(await why(proxy, reply, BO)).status for reply in (theirs, their_refused)] == [404, 404]
    assert (await why(proxy, own, BO)).json["nearest"] is None
    assert (await proxy.get("/explain", key=BO)).json["suggestions"] == []
    assert (await why(proxy, own, ADMIN)).json["nearest"] == theirs.signature


async def test_texts_that_differ_only_in_how_a_letter_is_escaped(proxy):
    await proxy.ask(question(r'{"place": "caf\u00e9"}'))
    reply = await why(proxy, await proxy.ask(question('{"place": "café"}')))
    assert reply.status == 200
    (change,) = reply.json["edits"][0]["changes"]
    assert (change["stored"], change["sent"]) == (r"caf\u00e9", "café")
