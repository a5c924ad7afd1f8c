import pytest

from proxy.explain.conversations import Linker, Turn, history_of


def chat(texts, system="Be brief."):
    turns = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
    return {"messages": [{"role": "system", "content": system}, *turns]}


def responses(texts):
    return {"instructions": "Be brief.", "input": chat(texts)["messages"][1:] if texts[1:] else texts[0]}


def gemini(texts):
    return {
        "contents": [{"role": ("user", "model")[n % 2], "parts": [{"text": t}]} for n, t in enumerate(texts)]
    }


def link(linker, body, response_id=None, group="own"):
    linker.add(turn := Turn(), history_of(body), response_id, group)
    return turn


def places(*bodies):
    linker = Linker()
    return [(turn.conversation, turn.turn_number) for turn in (link(linker, body) for body in bodies)]


@pytest.mark.parametrize("body", [chat, responses, gemini])
def test_interleaved_conversations_are_told_apart(body):
    said = ["a", "x", "xyz", "abc", "abcde", "abq"]
    assert places(*map(body, said)) == [(1, 1), (2, 1), (2, 2), (1, 2), (1, 3), (3, 2)]


def test_conversations_with_one_first_prompt_each_get_their_own_turns():
    assert sorted(places(*map(chat, ["a", "a", "abc", "axy"]))) == [(1, 1), (1, 2), (2, 1), (2, 2)]


def test_a_system_prompt_may_change_between_turns():
    assert places(chat("a", "It is 14:03."), chat("abc", "It is 14:04.")) == [(1, 1), (1, 2)]


def test_turns_are_linked_through_previous_response_id_within_a_group():
    linker = Linker()
    first, _ = link(linker, {"input": "a"}, "resp_1"), link(linker, {"input": "b"}, "resp_2")
    follow_up = {"input": "c", "previous_response_id": "resp_1"}
    assert link(linker, follow_up, group="other").previous is None
    assert link(linker, follow_up).previous is first


def test_requests_that_are_no_conversation_stand_alone():
    assert places({"prompt": "a"}, {"prompt": "a"}, {"input": [1, 2]}) == [(1, 1), (2, 1), (3, 1)]
