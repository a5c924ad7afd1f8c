"""No credential reaches a decision's params or context."""

import json

import pytest

from proxy.decision.controls import read_controls
from proxy.decision.credentials import public_context, restore, withhold_secrets
from proxy.decision.decision import Target, decide
from proxy.decision.scope import Caller, credentials_of, key_scope
from proxy.dialects import DIALECTS
from tests import answers
from tests.client import KEY, question

TOKEN = "mcp-token-0123"


def decided(body, key=KEY, query="", route="chat/completions"):
    controls = read_controls([(b"Authorization", f"Bearer {key}".encode())] if key else [], query)
    target = Target("https://example.test", DIALECTS[route], query)
    return decide(json.dumps(body).encode(), target, controls, Caller("name:all"))


@pytest.mark.parametrize("name", ["key", "api_key", "api-key", "apiKey", "access_token", "KEY", "api%5Fkey"])
def test_a_key_in_the_query_counts_as_one_in_a_header(name):
    query = f"a=%2F&{name}={KEY}&monkey=1"
    assert key_scope(credentials_of([], query)) == key_scope((KEY.encode(),))
    assert json.loads(decided(question(), None, query)[0].context)["query"] == "a=%2F&monkey=1"
    assert public_context(json.dumps({"query": f"{name}={KEY}", "route": "r"})) == {"route": "r"}


def test_an_own_key_is_withheld_however_json_spells_it_and_in_explicit_params():
    key, target = "Ab/cd+0123456789=", Target("https://example.test", DIALECTS["chat/completions"], "")
    escaped = json.dumps(question(key)).replace("/", "\\/").replace("+", "\\u002B")
    explicit = [(b"X-Runic-Intent", b"check"), (b"X-Runic-Params", json.dumps({"of": key}).encode())]
    for body, headers in (escaped, []), (json.dumps(question()), explicit):
        controls = read_controls([(b"api-key", key.encode()), *headers])
        decision, params = decide(body.encode(), target, controls, Caller("name:all"))
        assert (key.encode() in params, decision.secrets) == (False, (key.encode(),))


def test_an_own_key_in_a_prompt_is_withheld_and_no_call_is_shared():
    other = "sk-other-9876543210"
    (mine, params), (theirs, _) = (decided(question(f"Is {key} good?"), key) for key in (KEY, other))
    assert KEY.encode() not in params and mine.key == theirs.key and mine.slot != theirs.slot

    kept = withhold_secrets(answers.chat(f"{KEY} is."), "application/json", mine.secrets)
    assert KEY.encode() not in kept and restore(kept, theirs.secrets) == answers.chat(f"{other} is.")


def test_a_key_that_was_streamed_in_pieces_is_withheld():
    def said(stream):
        plain = DIALECTS["chat/completions"].convert(stream, "text/event-stream", to_stream=False)
        return json.loads(plain)["choices"][0]["message"]["content"]

    secrets = (KEY.encode(),)
    kept = withhold_secrets(b"".join(answers.chat_stream(f"{KEY} is.")), "text/event-stream", secrets)
    assert KEY not in said(kept) and said(restore(kept, secrets)) == f"{KEY} is."


def test_a_dummy_key_is_ordinary_text():
    assert b"not-needed" in decided(question("A key is not-needed"), "not-needed")[1]


@pytest.mark.parametrize(
    "fields",
    [
        {"mcp_servers": [{"url": "https://example.test", "authorization_token": TOKEN}]},
        {"mcp_servers": [{"url": f"https://example.test?api_key={TOKEN}"}]},
        {"tools": [{"type": "mcp", "server_url": "https://example.test", "authorization": TOKEN}]},
        {
            "tools": [
                {"type": "mcp", "server_url": "https://example.test", "headers": {"A": f"Bearer {TOKEN}"}}
            ]
        },
    ],
)
def test_an_mcp_servers_secrets_are_withheld(fields):
    decision, params = decided(question(**fields), route="messages")
    assert TOKEN.encode() not in params and b"example.test" in params
    assert decision.secrets == (TOKEN.encode(),)
