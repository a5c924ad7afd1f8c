import json

import pytest

from proxy.dialects.names import UnescapedText, find_names, is_reasoning


@pytest.mark.parametrize(
    ("text", "names", "found"),
    [
        ("/w/a /w/a/f (/w/a).", ["/w/a"], [(0, "/w/a"), (5, "/w/a"), (13, "/w/a")]),
        ("/w/ab /w/a1 /w/a_ /w/a- x/w/a /w/aé", ["/w/a"], []),
        ("/w/a/b /w/a/bc", ["/w/a", "/w/a/b"], [(0, "/w/a/b"), (7, "/w/a")]),
        ("aa.bb.cc.dd", ["aa.bb", "bb.cc.dd"], [(3, "bb.cc.dd")]),
        ("zz.bb.aa", ["bb.aa", "zz.bb"], [(0, "zz.bb")]),
        ("xa.a.a.a", ["a.a.a"], [(3, "a.a.a")]),
        ("anything", [""], []),
    ],
)
def test_where_a_name_stands(text, names, found):
    assert find_names(text, names) == [(start, start + len(name), name) for start, name in found]


@pytest.mark.parametrize("spelling", [r"/é\"😀\\", r"\/\u00E9\u0022\ud83d\uDE00\u005c"])
def test_in_json_any_spelling_is_the_name(spelling):
    name = json.loads(f'"{spelling}"')
    source = f'{{"a": "\\u00e9\\n{spelling}\\n", "b": "\\u0061{spelling}", "c": "\\uZZZZ"}}'
    read = UnescapedText(source)
    ((start, end, _),) = find_names(read.text, [name])
    assert source[read.in_source(start) : read.in_source(end)] == spelling


def test_reasoning_is_known_by_its_type():
    kinds = ["thinking", "redacted_thinking", "thinking_delta", "reasoning", "response.reasoning_text.delta"]
    assert all(is_reasoning({"type": kind}) for kind in kinds)
    assert not any(is_reasoning({"type": kind}) for kind in ("text", "tool_use", None, ["thinking"]))
