import functools

import pytest

from proxy.run.environment import KEY_VARIABLES, SDK_OF
from tests.run.rig import running


@pytest.fixture(autouse=True)
def no_real_keys(monkeypatch):
    for name in (*KEY_VARIABLES, *SDK_OF):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def cassette(tmp_path):
    return tmp_path / "cassettes" / "llm.jsonl"


@pytest.fixture
def record(cassette, upstream):
    return functools.partial(running, "--cassette", cassette, "--upstream", upstream.url)


@pytest.fixture
def replay(cassette, upstream):
    """The upstream is another than the recording's, and is never called."""
    return functools.partial(
        running, "--cassette", cassette, "--offline", "--upstream", f"{upstream.url}/other"
    )
