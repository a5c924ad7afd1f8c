"""Thinking blocks whose signatures are bound to the prompt that they were made for."""

import hashlib
import json

import pytest

from tests import answers
from tests.upstream import FakeUpstream

PATH = "/v1/messages"
MASK = r"Day (\d+)"


def seal(system, messages):
    return hashlib.sha256(json.dumps([system, messages]).encode()).hexdigest()


class Binding(FakeUpstream):
    def _unscripted(self, request, call):
        asked = json.loads(call.body)
        system, messages = asked["system"], asked["messages"]
        for n, message in enumerate(messages):
            first = message["content"][0]
            if first["type"] == "thinking" and first["signature"] != seal(system, messages[:n]):
                text = f"messages.{n}.content.0: Invalid `signature` in `thinking` block."
                return [json.dumps({"type": "error", "error": {"message": text}}).encode()], 400, {}, None
        answer = json.loads(answers.good("messages", "Done."))
        answer["content"].insert(
            0, {"type": "thinking", "thinking": "Hm.", "signature": seal(system, messages)}
        )
        return [json.dumps(answer).encode()], 200, {}, None


@pytest.fixture
async def upstream():
    async with Binding().serving() as upstream:
        yield upstream


async def converse(proxy, day, turns, messages=()):
    messages, results = list(messages), []
    for turn in turns:
        messages.append({"role": "user", "content": [{"type": "text", "text": turn}]})
        reply = await proxy.ask(
            {"model": "m", "system": f"Day {day}", "messages": messages}, path=PATH, mask=MASK
        )
        results.append(reply.cache if reply.status == 200 else reply.status)
        messages.append({"role": "assistant", "content": reply.json.get("content")})
    return results


async def test_a_miss_after_hits_is_sent_again_without_the_replayed_blocks(proxy, upstream):
    assert await converse(proxy, 11, "ab") == ["miss"] * 2
    assert await converse(proxy, 12, "abcd") == ["hit", "hit", "miss", "miss"]
    last = json.loads(upstream.calls[-1].body)["messages"]
    assert [message["content"][0]["type"] for message in last[1::2]] == ["text", "text", "thinking"]
    assert await converse(proxy, 13, "abcde") == ["hit"] * 4 + ["miss"]
    assert (await proxy.summary())["misses"] == 5


async def test_a_block_that_runic_did_not_replay_gets_its_400(proxy, upstream):
    own = {"role": "assistant", "content": [{"type": "thinking", "thinking": "", "signature": "forged-seal"}]}
    assert (await converse(proxy, 11, "a", [own]), len(upstream.calls)) == ([400], 1)
