"""Sentences on a terminal and in a pipe."""

import io

import pytest

from proxy.util.prose import print_prose

SENTENCE = "The calls spent 1,234,567 tokens, so give --upstream-key."


@pytest.mark.parametrize(
    ("terminal", "lines"),
    [(True, ["The calls spent", "1,234,567 tokens, so", "give --upstream-key."]), (False, [SENTENCE])],
)
def test_a_line_is_broken_only_on_a_terminal_and_only_between_words(monkeypatch, terminal, lines):
    monkeypatch.setenv("COLUMNS", "22")
    out = io.StringIO()
    out.isatty = lambda: terminal
    print_prose(SENTENCE, "", file=out)
    assert out.getvalue().splitlines() == [*lines, ""]
