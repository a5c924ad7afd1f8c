"""What counts as a secret, and what takes its place."""

import base64
import json
import random

import pytest

from proxy.cassette import secrets
from proxy.cassette.secrets import Secrets, clean_command, restore_secrets
from proxy.decision.signature import canonical
from tests import answers

PRIVATE_KEY = (
    "-----BEGIN OPENSSH "
    + "PRIVATE KEY-----\n"
    + "b3BlbnNzaC1rZXk" * 5
    + "\n-----END OPENSSH PRIVATE KEY-----"
)
TOKENS = [
    "AKIA" + "IOSFODNN7EXAMPLE",
    "ghp_" + "a1B2" * 9,
    "sk-or-v1-" + "0f" * 32,
    "sk-ant-api03-" + "aB-_" * 20,
    "AIza" + "aB3-_" * 7,
    "xoxb-" + "1234567890-1234567890-" + "aB" * 12,
    "sk_live_" + "a1" * 12,
    "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9" + ".eyJzdWIiOiIxMjM0NTY3ODkwIn0." + "aB3-" * 10,
    PRIVATE_KEY,
]


def cleaned(environment, *texts, **how):
    params, found = Secrets(environment).clean_params(canonical(list(texts)), **how)
    return json.loads(params), found


def test_every_shape_compiles():
    assert len([secrets._compile_shape(name) for name in secrets._load_shapes()]) > 100


@pytest.mark.parametrize("token", TOKENS, ids=lambda token: token[:8])
def test_a_well_known_shape_is_found_in_prose_and_in_printed_json(token):
    printed = json.dumps({"out": f"é\n{token}\n"})
    assert cleaned({}, f"É ({token}), then", printed)[0] == [
        "É ([redacted]), then",
        json.dumps({"out": "é\n[redacted]\n"}),
    ]


def test_a_password_in_a_url_is_withheld_wherever_it_stands():
    texts = ("It is s3cr3t-p@ss.", "postgres://app:s3cr3t-p@ss@db/x", "postgres://postgres:postgres@db")
    assert cleaned({}, *texts)[0] == [
        "It is [redacted].",
        "postgres://app:[redacted]@db/x",
        "postgres://postgres:[redacted]@db",
    ]


@pytest.mark.parametrize(
    "name", ["DB_PASSWORD", "PGPASSWORD", "my_api_key", "GH_TOKEN", "AWS_SECRET_ACCESS_KEY", "SMTP_PASS"]
)
def test_a_variables_value_may_be_another_or_a_dummy(name):
    recorded, _ = cleaned({name: 'hun"ter/2222'}, 'Use hun"ter/2222, latest')
    assert recorded == ["Use [redacted], latest"]
    assert cleaned({name: "another-one"}, "Use another-one, latest")[0] == recorded
    assert cleaned({name: "test"}, "Use test, latest", dummies=True)[0] == recorded


def test_ordinary_text_stays(tmp_path):
    environment = {
        "PWD": "/srv/some/folder",
        "MAX_TOKENS": "100000000",
        "TOKENIZERS_PARALLELISM": "false-ish",
        "SSH_KEY": str(tmp_path),
        "POSTGRES_PASSWORD": "postgres",
    }
    image = base64.b64encode(random.Random(1).randbytes(3000)).decode() + "/AKIA" + "A" * 16 + "/"
    texts = [*environment.values(), "0f" * 20, "http://localhost:8080/a@b", "task-" + "a" * 40, image]
    assert cleaned(environment, *texts) == (texts, [])


@pytest.mark.parametrize("streamed", [False, True])
def test_an_answer_gets_the_new_requests_secret(streamed):
    said = f"Run with hunter2222 and {TOKENS[0]}"
    body, kind = (
        (b"".join(answers.chat_stream(said)), "text/event-stream") if streamed else (answers.chat(said), "")
    )
    kept = Secrets({}).clean_answer(body, kind, ["other", "hunter2222"])
    assert b"[redacted:2]" in kept and b"[redacted]" in kept and b"2222" not in kept and b"EXA" not in kept
    assert b"swordfish9" in restore_secrets(kept, kind, ["x", "swordfish9"])
    assert rb"p\u00e4ss\"\n" in restore_secrets(kept, kind, ["x", 'päss"\n'])
    assert restore_secrets(b"Use [redacted:1]", "text/plain", ['päss"']) == 'Use päss"'.encode()


@pytest.mark.parametrize(
    ("words", "kept"),
    [
        (["-H", "Authorization: Bearer abc"], "Authorization: [redacted]"),
        (
            ["-c", "curl -H 'x-api-key: abc' -H 'Accept: a/b'"],
            "curl -H 'x-api-key: [redacted]' -H 'Accept: a/b'",
        ),
        (["-d", '{"api_key": "abc", "model": "m"}'], '{"api_key": "[redacted]", "model": "m"}'),
        (["-u", "me:abc"], "me:[redacted]"),
        (["-u", "agent.py"], "agent.py"),
        (["-q", "test_secret::test_key"], "test_secret::test_key"),
    ],
)
def test_headers_and_logins_in_a_command_line(words, kept):
    assert clean_command(["app", *words], {})[-1] == kept


def test_a_command_line():
    command = ["app", "--api-key", "abc", "--token=xyz", "--max-tokens", "5", "hunter2222", TOKENS[1]]
    command += ["sh", "-c", "DB_PASS='a b' app --password pw --url=redis://:pw@db?key=k1&n=2"]
    assert clean_command(command, {"MY_SECRET": "hunter2222"}) == (
        *(
            "app",
            "--api-key",
            "[redacted]",
            "--token=[redacted]",
            "--max-tokens",
            "5",
            "[redacted]",
            "[redacted]",
        ),
        *("sh", "-c"),
        "DB_PASS=[redacted] app --password [redacted] --url=redis://:[redacted]@db?key=[redacted]&n=2",
    )
