"""runic.toml: where it is found, how it ranks, and what a bad one says."""

import click
import pytest

from proxy.cli import config
from proxy.cli.main import runic
from proxy.cli.proxy_flags import take_rules
from proxy.errors import UsageError


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "repo/.git").mkdir(parents=True)
    (tmp_path / "repo/src").mkdir()
    monkeypatch.chdir(tmp_path / "repo/src")
    return tmp_path / "repo"


def flags_of(command, *arguments):
    root = click.Context(runic)
    arguments = [*arguments, "true"] if command == "run" else list(arguments)
    return runic.get_command(root, command).make_context(command, arguments, parent=root).params


def test_the_file_is_found_up_to_the_root_of_the_repository_and_no_further(project):
    (project.parent / "runic.toml").touch()
    assert config.find_file() is None
    (project / "runic.toml").touch()
    assert config.find_file() == project / "runic.toml"
    (project / ".git").rmdir()
    assert config.find_file() is None


def test_flags_beat_variables_which_beat_the_file(project, monkeypatch):
    (project / "runic.toml").write_text('stale-after = "1s"\noffline = true\nkeep-params = false')
    flags = flags_of("run")
    assert (flags["stale_after_s"], flags["offline"], flags["keep_params"]) == (1, True, False)
    monkeypatch.setenv("RUNIC_STALE_AFTER", "2s")
    monkeypatch.setenv("RUNIC_OFFLINE", "false")
    assert (flags_of("run")["stale_after_s"], flags_of("run")["offline"]) == (2, False)
    assert flags_of("run", "--stale-after", "3s")["stale_after_s"] == 3


def test_rules_add_up_in_a_file_as_people_save_it(project, monkeypatch):
    (project / "runic.toml").write_bytes(b"\xef\xbb\xbf# Ours\r\nIgnore = '/a'\r\nStale_After = 5\r\n")
    monkeypatch.setenv("RUNIC_IGNORE", "/b")
    flags = flags_of("run", "--ignore", "/c")
    assert (take_rules(flags).ignore, flags["stale_after_s"]) == (("/a", "/b", "/c"), 5)


def test_paths_are_relative_to_the_file(project):
    (project / "rules.toml").write_text("mask = ['a+']")
    (project / "runic.toml").write_text('store = "a.db"\ncassette = "llm.jsonl"\npreset = ["rules.toml"]')
    flags = flags_of("run")
    assert (flags["store"].address, str(flags["cassette"])) == (f"{project}/a.db", f"{project}/llm.jsonl")
    assert take_rules(flags).mask
    assert flags_of("explain")["store"].address == f"{project}/a.db"


def test_a_command_that_reads_opens_the_files_cassette_where_there_is_no_store(project, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(project))
    (project / "runic.toml").write_text('cassette = "llm/"')
    assert flags_of("explain")["cassette"] is None
    (project / "llm").mkdir()
    assert flags_of("explain")["cassette"] == f"{project}/llm/"
    assert flags_of("explain", "--store", "a.db")["cassette"] is None
    (project / "runic").mkdir()
    (project / "runic/runic.db").touch()
    assert flags_of("explain")["cassette"] is None


def test_serve_reads_a_file_only_when_it_is_named(project):
    (project / "runic.toml").write_text('port = 9\ncassette = "llm/"')
    assert [flags_of("serve", *named)["port"] for named in ([], ["--config", "../runic.toml"])] == [8790, 9]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("maks = ['a']", "maks: there is no such key"),
        ("[rules]", "rules: there is no such key"),
        ("mask = ['(']", "mask: "),
        ("mask = [1]", "mask: "),
        ('mask = ["\\d"]', "single quotes"),
        ("embeddings = 'all'", "'all' is not one of batch, per-input"),
        ("embeddings = ['batch']", "one value"),
        ("offline = 'perhaps'", "offline: "),
        ("admin-token = 'hunter2'", "RUNIC_ADMIN_TOKEN"),
        ("store = 'postgresql://me:hunter2@db/runic'", "holds no secret"),
    ],
)
def test_a_bad_file_gets_its_line_and_cause(project, line, cause):
    (project / "runic.toml").write_text(f"# Ours\nmedia = true\n{line}\n")
    with pytest.raises(UsageError, match=r"runic\.toml.*line 3") as raised:
        flags_of("run")
    assert cause in str(raised.value)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "text",
    [
        "mask = [\r\n  'b(c)', # b(\r\n\r\n  'b(',\r\n]",
        "[[mask]]\npattern = 'a'\n[[mask]]\npattern = 'b'\nat = 'sytem'",
        'preset = [\n"today",\n\n"nope"]',
    ],
)
def test_a_bad_item_of_a_list_gets_its_own_line(project, text):
    (project / "runic.toml").write_bytes(text.encode())
    with pytest.raises(UsageError, match=r"runic\.toml, line 4: "):
        flags_of("run")
