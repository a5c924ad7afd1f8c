"""Other vendors' keys. The loopback upstream is made to count as OpenRouter."""

from proxy.upstreams import OPENROUTER
from tests import answers
from tests.client import question, runic

AS_OPENROUTER = "import proxy.upstreams as u; u.Upstream.vendor = u.OPENROUTER"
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
    "AQ.abc": "GEMINI_API_KEY",
    "gsk_abc": "GROQ_API_KEY",
}


async def test_no_route_and_no_header_takes_a_foreign_key_to_openrouter(start_proxy, upstream, monkeypatch):
    monkeypatch.setattr("proxy.upstreams.Upstream.vendor", OPENROUTER)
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


async def test_a_team_cannot_spend_a_foreign_key(upstream, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(AS_OPENROUTER)
    env = {"PYTHONPATH": str(tmp_path), "RUNIC_ADMIN_TOKEN": "admin", "RUNIC_UPSTREAM_KEY": "sk-proj-secret"}
    ran = await runic("serve", "--store", "memory", "--port", "0", "--upstream", upstream.url, env=env)
    assert ran.status == 1 and "RUNIC_UPSTREAM_KEY" in ran.err and "secret" not in ran.err
