import functools

import pytest

from proxy.run.environment import KEY_VARIABLES, SDK_OF
from tests.run.rig import InProcess


@pytest.fixture(autouse=True)
def no_real_keys(monkeypatch):
    for name in (*KEY_VARIABLES, *SDK_OF):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def cassette(tmp_path):
    return tmp_path / "cassettes" / "llm.jsonl"


@pytest.fixture
def in_process(monkeypatch, capsys):
    return InProcess(monkeypatch, capsys).running


@pytest.fixture
def record(in_process, cassette, upstream):
    return functools.partial(in_process, "--cassette", cassette, "--upstream", upstream.url)


@pytest.fixture
def replay(in_process, cassette, upstream):
    """The upstream is another than the recording's, and is never called."""
    return functools.partial(
        in_process, "--cassette", cassette, "--offline", "--upstream", f"{upstream.url}/other"
    )
