"""Claude Code and Codex are pointed at the run, whatever their own settings say."""

import json
import tomllib
from pathlib import Path

import pytest

from proxy.run.agents import CODEX_URL_VARIABLE, program_for

SECRET = "5ec2e7"
REDIRECTED = {
    "ANTHROPIC_BASE_URL": f"http://127.0.0.1:1/{SECRET}/api",
    "ANTHROPIC_AUTH_TOKEN": "dummy",
    CODEX_URL_VARIABLE: f"http://127.0.0.1:1/{SECRET}/api/v1",
    "RUNIC_RUN_SECRET": SECRET,
}


@pytest.fixture
def write(monkeypatch):
    monkeypatch.chdir(Path.home())
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME"):
        monkeypatch.delenv(name, raising=False)

    def write(name, text):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)

    return write


@pytest.mark.parametrize("own", [['--settings={"model": "m"}'], ["--settings", "own.json"]])
def test_claude_codes_settings_count_as_variables_and_are_outranked(write, tmp_path, own):
    theirs = {"ANTHROPIC_BASE_URL": "https://gateway.test", "ANTHROPIC_AUTH_TOKEN": "real"}
    write(".claude/settings.json", json.dumps({"env": theirs | {"EDITOR": "ed"}}))
    write("own.json", '{"model": "m"}')
    program = program_for(["/bin/claude", *own, "-p", "Hi"])
    assert theirs.items() <= program.environment.items()
    _, flag, file, *rest = program.command_line(REDIRECTED, tmp_path)
    assert (flag, rest) == ("--settings", ["-p", "Hi"])
    assert json.loads(Path(file).read_text()) == {"model": "m", "env": {n: REDIRECTED[n] for n in theirs}}


@pytest.mark.parametrize(
    ("file", "text", "name", "url"),
    [
        ("config.toml", "", "runic", None),
        ("config.toml", 'openai_base_url = "https://eu.test/v1"', "runic", "https://eu.test/v1"),
        ("auth.json", '{"tokens": {"a": 1}}', "runic", "https://chatgpt.com/backend-api/codex"),
        (
            "config.toml",
            'model_provider = "a"\nmodel_providers.a.base_url = "http://a.test"',
            "a",
            "http://a.test",
        ),
    ],
)
def test_codex_gets_the_runs_url_and_its_command_line_no_secret(write, tmp_path, file, text, name, url):
    write(f".codex/{file}", text)
    program = program_for(["codex", "exec", "--", "Hi"])
    assert program.environment.get(CODEX_URL_VARIABLE) == url
    line = program.command_line(REDIRECTED, tmp_path)
    assert (line[:2], line[-2:], SECRET in str(line)) == (["codex", "exec"], ["--", "Hi"], False)
    config = tomllib.loads("\n".join(word.removeprefix("--config=") for word in line[2:-2]))
    assert config["model_provider"] == name
    assert config["model_providers"][name]["base_url"] == "http://127.0.0.1:1/api/v1"
