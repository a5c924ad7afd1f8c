"""Comparing runs whose requests are equal only under rules."""

import pytest

from tests import answers
from tests.admin.test_runs import Talk


@pytest.mark.parametrize(
    ("answer", "cause", "paths", "other"),
    [("No.", "answer", ["/answer"], []), ("Yes.", "request", [], ["session"])],
)
async def test_two_trials_part_at_their_answers_only_if_those_differ(
    proxy, upstream, answer, cause, paths, other
):
    upstream.reply(answers.chat("Yes."))
    upstream.reply(answers.chat(answer))
    await Talk(proxy, "a", session="a").say("It is 14:03. Ready?")
    await Talk(proxy, "b", session="b", mask=r"\d+:\d+").say("It is 15:20. Ready?")
    reply = await proxy.get("/runs/a/diff/b")
    assert reply.status == 200
    (parting,) = reply.json["partings"]
    assert parting["cause"] == cause
    assert [each["path"] for each in parting["differences"]] == paths
    assert [each["what"] for each in parting["other"]] == other
