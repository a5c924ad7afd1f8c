import functools

import pytest

from proxy.run.keys import KEY_VARIABLES
from tests.run.rig import running


@pytest.fixture(autouse=True)
def no_real_keys(monkeypatch):
    for name in KEY_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def cassette(tmp_path):
    return tmp_path / "cassettes" / "llm.jsonl"


@pytest.fixture
def record(cassette, upstream):
    return functools.partial(running, "--cassette", cassette, "--upstream", upstream.url)


@pytest.fixture
def replay(cassette):
    return functools.partial(running, "--cassette", cassette, "--offline")
