"""Masks and renames that are held to a place."""

import pytest

from proxy.decision.params import shape_request
from proxy.decision.rules.patterns import check_patterns
from proxy.decision.rules.places import KINDS, kind_of
from proxy.decision.rules.reading import rule_as_toml, rules_from_table
from proxy.util.rules import Rules, join_rule

# Each text names its own kind, between angle brackets.
REQUESTS = {
    "chat": {
        "messages": [
            {"role": "developer", "content": "<system>"},
            {"role": "user", "content": [{"type": "text", "text": "<user>"}]},
            {"role": "assistant", "tool_calls": [{"function": {"arguments": '"<assistant>"'}}]},
            {"role": "tool", "content": "<tool-result>"},
            {"role": "user", "content": "<follow-up>"},
        ],
        "tools": [{"function": {"description": "<tools>"}}],
    },
    "messages": {
        "system": [{"type": "text", "text": "<system>"}],
        "messages": [
            {"role": "user", "content": "<user>"},
            {"role": "assistant", "content": [{"type": "tool_use", "input": {"a": "<assistant>"}}]},
            {
                "role": "user",
                "content": [
                    {"type": "tool_result", "content": [{"type": "text", "text": "<tool-result>"}]},
                    {"type": "text", "text": "<follow-up>"},
                ],
            },
        ],
        "tools": [{"description": "<tools>"}],
    },
    "responses": {
        "instructions": "<system>",
        "input": [
            {"role": "user", "content": "<user>"},
            {"type": "function_call", "arguments": '"<assistant>"'},
            {"type": "function_call_output", "output": "<tool-result>"},
            {"type": "message", "role": "user", "content": "<follow-up>"},
        ],
        "tools": [{"description": "<tools>"}],
    },
    "gemini": {
        "systemInstruction": {"role": "user", "parts": [{"text": "<system>"}]},
        "contents": [
            {"parts": [{"text": "<user>"}]},
            {
                "role": "model",
                "parts": [
                    {"text": "<thought>", "thought": True},
                    {"functionCall": {"args": {"reasoning": "<assistant>"}}, "thoughtSignature": "<thought>"},
                ],
            },
            {"role": "user", "parts": [{"functionResponse": {"response": {"a": "<tool-result>"}}}]},
            {"role": "user", "parts": [{"text": "<follow-up>"}]},
        ],
        "tools": [{"functionDeclarations": [{"description": "<tools>"}]}],
    },
}


def masked_at(params, at):
    return shape_request(params, Rules(mask=[join_rule("<(.+)>", at)]))


@pytest.mark.parametrize("api", REQUESTS)
def test_a_kind_of_text_is_found_in_every_api(api):
    found = {kind: set(masked_at(REQUESTS[api], kind).hidden.masked) for kind in KINDS}
    assert found == {kind: {kind} for kind in KINDS} | {"user": {"user", "follow-up"}}
    everywhere = masked_at(REQUESTS[api], "")
    assert tuple(kind_of(REQUESTS[api], steps) for steps, _ in everywhere.spans()) == everywhere.hidden.masked


@pytest.mark.parametrize(
    ("at", "found"),
    [
        ("/messages/0/content", {"system"}),
        ("/messages/1", {"user"}),
        ("/messages/*/content", {"system", "user", "tool-result", "follow-up"}),
        ("/messages/*/content/*/text", {"user"}),
        ("/tools, Tool-Result", {"tools", "tool-result"}),
        ("/messages/9", set()),
    ],
)
def test_a_pointer_covers_all_below_it(at, found):
    assert set(masked_at(REQUESTS["chat"], at).hidden.masked) == found


def test_a_conversation_that_aider_sends_as_one_text_is_a_follow_up():
    params = {"messages": [{"role": "user", "content": "\nUSER: <ls>\n\nASSISTANT: Ok.\n\n# Diffs:"}]}
    assert masked_at(params, "follow-up").hidden.masked == ("ls",)


def test_a_held_rename_finds_names_only_there_and_renames_them_everywhere():
    def shaped(folder, asked):
        params = {"system": f"in {folder}", "messages": [{"role": "user", "content": f"{folder} in {asked}"}]}
        return shape_request(params, Rules(rename=[join_rule(r"in (\S+)", "system")])).signed

    assert shaped("/a/one", "/x/y") == shaped("/b/two", "/x/y") != shaped("/b/two", "/x/z")


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("(?at=)a", "no place"),
        ("(?at=messages/0)a", "no place"),
        ("(?at=/a~2)a", "not a JSON Pointer"),
        ("(?at=system)a*", "empty string"),
        ("(?at=system)${cwd}", "cannot be held"),
    ],
)
def test_a_bad_place_is_refused_with_its_cause(rule, cause):
    with pytest.raises(ValueError, match=cause):
        check_patterns([rule])


def test_a_rule_survives_a_file():
    rules = Rules(mask=["a+", join_rule(r"(b)\)", "system,/input/*")])
    assert rules_from_table({"mask": [rule_as_toml(rule) for rule in rules.mask]}) == rules
