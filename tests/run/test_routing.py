"""Where a run sends each SDK's requests. Nothing is sent."""

import pytest
from aiohttp.test_utils import make_mocked_request

from proxy.errors import RefusalError
from proxy.run.routing import Router
from proxy.settings import Settings
from storage.location import Location

ROOT = "http://127.0.0.1:1"
OPENAI, CLAUDE, GOOGLE, OPENROUTER = "sk-proj-abc", "sk-ant-api03-abc", "AQ.abc", "sk-or-v1-abc"
CHAT = "/chat/completions"
GENERATE = "/v1beta/models/m:generateContent"


def router(environment=None, recorded=None, *, cassette=False, **settings):
    settings = Settings(Location.parse("memory"), offline=recorded is not None, **settings)
    return Router(environment or {}, settings, recorded or {}, cassette=cassette)


def sent(router, variable, path, key):
    """`key` may name a variable of the command's."""
    environment = router.redirect(ROOT)
    headers = {"Authorization": f"Bearer {environment.get(key, key)}"}
    request = make_mocked_request("POST", environment[variable].removeprefix(ROOT) + path, headers)
    return router.route(request).raw_path


@pytest.mark.parametrize(
    ("variable", "path", "key", "target"),
    [
        ("OPENAI_BASE_URL", CHAT, OPENAI, "/via/openai/chat/completions"),
        ("OPENAI_API_BASE", CHAT, OPENROUTER, "/api/v1/chat/completions"),
        ("OPENAI_BASE_URL", CHAT, "anything", "/api/v1/chat/completions"),
        ("OPENAI_BASE_URL", CHAT, CLAUDE, "/via/anthropic/v1/chat/completions"),
        ("RUNIC_BASE_URL", CHAT, GOOGLE, "/via/gemini/v1beta/openai/chat/completions"),
        ("ANTHROPIC_BASE_URL", "/v1/messages?beta=true", CLAUDE, "/via/anthropic/v1/messages?beta=true"),
        ("ANTHROPIC_BASE_URL", "/v1/messages", OPENROUTER, "/api/v1/messages"),
        ("GOOGLE_GEMINI_BASE_URL", GENERATE, "anything", f"/via/gemini{GENERATE}"),
        ("RUNIC_BASE_URL", f"{CHAT}?key={OPENAI}", "", f"/via/openai{CHAT}?key={OPENAI}"),
    ],
)
def test_a_key_goes_to_its_own_vendor(variable, path, key, target):
    assert sent(router(), variable, path, key) == target


def test_a_vendors_key_does_not_go_along_with_another_to_an_unknown_upstream():
    path = f"/v1/messages?key={CLAUDE}"
    run = router(upstream="http://localhost:2/v1")
    assert sent(run, "ANTHROPIC_BASE_URL", path, OPENROUTER) == f"/via/anthropic{path}"


def test_a_default_upstream_that_is_the_keys_vendor_keeps_it():
    regional = router(upstream="https://eu.api.openai.com/v1")
    assert sent(regional, "OPENAI_BASE_URL", CHAT, OPENAI) == f"/api/v1{CHAT}"


def test_a_variable_that_was_set_is_an_upstream_whatever_the_key():
    run = router(
        {
            "OPENAI_BASE_URL": ' "http://localhost:11434/v1/" ',
            "ANTHROPIC_BASE_URL": "https://openrouter.ai/api",
        }
    )
    assert run.settings.upstreams["openai-base-url"].url == "http://localhost:11434/v1"
    for variable in "OPENAI_BASE_URL", "OPENAI_API_BASE":
        assert sent(run, variable, CHAT, OPENAI) == f"/via/openai-base-url{CHAT}"
    assert sent(run, "ANTHROPIC_BASE_URL", "/v1/messages", CLAUDE) == "/api/v1/messages"
    assert run.notices == []


def test_a_variable_that_cannot_be_served_is_left_alone_but_offline():
    given = {"OPENAI_BASE_URL": "https://me:hunter2@llm.test", "ANTHROPIC_API_BASE": "https://llm.test"}
    run = router(given | {"OLLAMA_HOST": "gpu-box"})
    environment = run.redirect(ROOT)
    assert environment["OPENAI_BASE_URL"] == given["OPENAI_BASE_URL"]
    assert environment.keys().isdisjoint({"OPENAI_API_BASE", "ANTHROPIC_BASE_URL"})
    assert [line.split()[0] for line in run.notices] == [
        "OLLAMA_HOST",
        "OPENAI_BASE_URL",
        "ANTHROPIC_BASE_URL",
    ]
    assert "hunter2" not in str(run.notices)
    offline = router(given, {}).redirect(ROOT)
    assert all(offline[name].startswith(ROOT) for name in (*given, "OPENAI_API_BASE", "ANTHROPIC_BASE_URL"))


def test_an_enclosing_runs_urls_are_no_upstreams():
    outer = router().redirect("http://127.0.0.1:2/s3cret") | {"RUNIC_RUN_SECRET": "s3cret"}
    assert router(outer).settings.named_upstreams == {}


def test_azures_clients_both_reach_azure():
    path = "/deployments/d/chat/completions?api-version=1"
    run = router({"AZURE_OPENAI_ENDPOINT": "https://acme.openai.azure.com/"})
    assert sent(run, "AZURE_OPENAI_ENDPOINT", f"/openai{path}", "k") == f"/via/azure/openai{path}"
    assert sent(run, "OPENAI_BASE_URL", path, "k") == f"/via/azure/openai{path}"
    assert "AZURE_OPENAI_ENDPOINT" not in router().redirect(ROOT)
    with pytest.raises(RefusalError, match="AZURE_OPENAI_ENDPOINT"):
        sent(router(), "OPENAI_BASE_URL", path, "k")


@pytest.mark.parametrize("cassette", [True, False])
def test_offline_with_no_variable_every_request_goes_where_it_went(cassette):
    requests = [
        ("OPENAI_BASE_URL", CHAT, "OPENAI_API_KEY"),
        ("OPENAI_BASE_URL", CHAT, "JUDGE_KEY"),
        ("OPENAI_BASE_URL", CHAT, CLAUDE),
        ("ANTHROPIC_BASE_URL", "/v1/messages", "ANTHROPIC_API_KEY"),
        ("AZURE_OPENAI_ENDPOINT", f"/openai{CHAT}", "AZURE_OPENAI_API_KEY"),
    ]
    keys = {
        "OPENAI_API_KEY": OPENAI,
        "JUDGE_KEY": OPENROUTER,
        "ANTHROPIC_API_KEY": "a",
        "AZURE_OPENAI_API_KEY": "b",
    }
    urls = {"ANTHROPIC_BASE_URL": "http://localhost:2", "AZURE_OPENAI_ENDPOINT": "http://localhost:3"}
    paid = router(keys | urls, cassette=cassette)
    went = [sent(paid, *request) for request in requests]
    assert len(set(went)) == len(went)
    offline = router({}, paid.routes(for_store=not cassette), cassette=cassette)
    assert [sent(offline, *request) for request in requests] == went
    assert cassette or offline.settings.named_upstreams == paid.settings.named_upstreams


def test_a_cassette_with_no_routes_has_one_upstream():
    offline = router({"OPENAI_BASE_URL": "http://localhost:2"}, {}, cassette=True)
    assert sent(offline, "OPENAI_BASE_URL", CHAT, OPENAI) == f"/api/v1{CHAT}"


def test_a_cassette_can_set_no_variable_but_a_key():
    offline = router({"PATH": "/bin"}, {"OPENAI_BASE_URL PATH": "openai"}, cassette=True)
    assert offline.redirect(ROOT)["PATH"] == "/bin"
