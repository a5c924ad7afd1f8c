from proxy.reports import failures
from tests.client import KEY
from tests.explain.team import ADMIN, AL, BO, team_proxy


async def listed(proxy, key, *fields, **query):
    proxy.service.activity.flush()
    reply = await proxy.get("/failures", key=key, params=query)
    return [tuple(failure[field] for field in fields) for failure in reply.json["failures"]]


async def test_failures_are_listed_within_the_viewers_scope(start_proxy, upstream):
    proxy = await team_proxy(start_proxy)
    for key, status in ((KEY, 401), (AL, 400)):
        upstream.reply(b'{"error": {"message": "Bad prompt"}}', status=status)
        await proxy.ask(key=key, intent="plan")
    await proxy.ask()
    own, members = (401, "plan", "Bad prompt", False), (400, "plan", "Bad prompt", True)
    seen = {KEY: [own], ADMIN: [members, own], "sk-idle": [], AL: [members], BO: [(400, "plan", None, True)]}
    for key, expected in seen.items():
        assert await listed(proxy, key, "status", "intent", "message", "teamKey") == expected


async def test_no_failure_goes_uncounted_and_no_flood_hides_another_status(
    start_proxy, upstream, monkeypatch
):
    monkeypatch.setattr(failures, "KEPT_GROUPS", 5)
    monkeypatch.setattr(failures, "SHOWN_GROUPS", 2)
    proxy = await team_proxy(start_proxy)
    upstream.reply(b"{}", status=401)
    await proxy.ask()
    for key in ("sk-a", "sk-b", "sk-c"):
        for n in range(9):
            await proxy.ask(key=key, cache="only", session=n, intent="plan")
    assert await listed(proxy, ADMIN, "status", "count", "intent", "session") == [
        (412, 9, "plan", None),
        (412, 9, "plan", None),
        (401, 1, "chat/completions", "default"),
    ]
    assert await listed(proxy, "sk-c", "count", session="8") == [(1,)]
    assert await listed(proxy, ADMIN, "count", until="1h") == []
