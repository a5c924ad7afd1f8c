"""Other vendors' keys and base URLs. The loopback upstream is made to count as OpenRouter."""

from tests import answers
from tests.client import CHAT, question, runic
from tests.run.rig import running

AS_OPENROUTER = "import proxy.upstreams; proxy.upstreams.is_openrouter_host = '127.0.0.1'.__eq__"
OURS = "sk-or-v1-" + "0" * 64
FOREIGN = {
    "sk-proj-abc": "OPENAI_API_KEY",
    "sk-svcacct-abc": "OPENAI_API_KEY",
    '"sk-proj-abc"': "OPENAI_API_KEY",
    "Bearer sk-proj-abc": "OPENAI_API_KEY",
    "sk-" + "a1" * 16: "OPENAI_API_KEY",
    "sk-ant-api03-abc": "ANTHROPIC_API_KEY",
    "sk-ant-oat01-abc": "ANTHROPIC_AUTH_TOKEN",
    "AIzaSyabc": "GEMINI_API_KEY",
    "gsk_abc": "GROQ_API_KEY",
}


async def test_no_route_and_no_header_takes_a_foreign_key_to_openrouter(start_proxy, upstream, monkeypatch):
    monkeypatch.setattr("proxy.upstreams.is_openrouter_host", "127.0.0.1".__eq__)
    proxy = await start_proxy()
    routes = [("POST", f"/api/v1/{route}") for route in (*answers.ROUTES, "images", "audio/speech", "videos")]
    for method, path in (
        *routes,
        ("GET", "/models"),
        ("GET", "/v1/key"),
        ("POST", "/v1/messages/count_tokens"),
    ):
        for key, variable in FOREIGN.items():
            for sent in ({"key": key}, {"key": OURS, "headers": {"x-api-key": key}}):
                reply = await proxy.send(method, path, question(), **sent)
                assert (reply.status, variable in reply.message, key in reply.message) == (401, True, False)
    assert upstream.calls == []
    assert (await proxy.ask(key=OURS)).status == 200 and len(upstream.calls) == 1


async def test_another_upstream_gets_any_key(proxy):
    assert (await proxy.ask(key="sk-proj-abc")).status == 200


async def test_a_run_names_the_variables_to_change(upstream, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(AS_OPENROUTER)
    env = {
        "PYTHONPATH": str(tmp_path),
        "OPENAI_BASE_URL": "https://me:hunter2@api.acme.example/v1",
        "OPENAI_API_KEY": "acme-secret",
        "ANTHROPIC_AUTH_TOKEN": "sk-ant-oat01-secret",
        "OPENROUTER_API_BASE": f" {upstream.url}/",
        "OPENROUTER_API_KEY": OURS,
    }
    async with running("--store", "memory", "--upstream", upstream.url, env=env) as run:
        for name, path in (("OPENAI_API_KEY", CHAT), ("ANTHROPIC_AUTH_TOKEN", "/api/v1/messages")):
            reply = await run.ask(key=env[name], path=path)
            assert reply.status == 401 and f"key in {name}," in reply.message
        assert reply.json["error"]["type"] == "authentication_error" and upstream.calls == []
        assert (await run.ask(key=OURS)).status == 200
    assert [line.split(". ")[0].partition(",")[0] for line in run.err.splitlines()[:3]] == [
        "runic: OPENAI_BASE_URL named api.acme.example",
        "runic: OPENAI_API_KEY holds api.acme.example's key",
        "runic: ANTHROPIC_AUTH_TOKEN holds Anthropic's key",
    ]
    assert not any(word in run.err for word in ("secret", "hunter2", "OPENROUTER_API"))


async def test_a_team_cannot_spend_a_foreign_key(upstream, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(AS_OPENROUTER)
    env = {"PYTHONPATH": str(tmp_path), "RUNIC_ADMIN_TOKEN": "admin", "RUNIC_UPSTREAM_KEY": "sk-proj-secret"}
    ran = await runic("serve", "--store", "memory", "--port", "0", "--upstream", upstream.url, env=env)
    assert ran.status == 1 and "RUNIC_UPSTREAM_KEY" in ran.err and "secret" not in ran.err


async def test_offline_no_base_url_leads_out(upstream):
    names = ("OPENAI_API_BASE", "OPENROUTER_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE")
    env = dict.fromkeys(names, "https://api.acme.example")
    async with running("--store", "memory", "--upstream", upstream.url, "--offline", env=env) as run:
        base = f"{run.origin}/api"
    assert [run.environment[name] for name in names] == [f"{base}/v1", f"{base}/v1", base, base]
    assert all(f"{name} named api.acme.example" in run.err for name in names)
