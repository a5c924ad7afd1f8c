"""An agent of a few turns, on each API. The upstream words each answer anew."""

import re
import shlex

from proxy import presets
from proxy.util.rules import Rules

ROUTES = ("chat/completions", "messages", "responses")


def _chat(system, task, steps):
    turns = [{"role": "system", "content": system}, {"role": "user", "content": task}]
    for said, output in steps:
        call = {"id": said, "type": "function", "function": {"name": "run", "arguments": "{}"}}
        turns += [
            {"role": "assistant", "content": said, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": said, "content": output},
        ]
    return {"messages": turns}


def _messages(system, task, steps):
    """As real clients do, it moves a cache mark to the last block."""
    turns = [{"role": "user", "content": task if steps else [{"type": "text", "text": task}]}]
    for said, output in steps:
        turns += [
            {"role": "assistant", "content": [{"type": "tool_use", "id": said, "name": "run", "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": said, "content": output}]},
        ]
    turns[-1]["content"][-1]["cache_control"] = {"type": "ephemeral"}
    return {"system": system, "messages": turns, "max_tokens": 99}


def _responses(system, task, steps):
    items = [{"role": "user", "content": [{"type": "input_text", "text": task}]}]
    for said, output in steps:
        items += [
            {"type": "function_call", "call_id": said, "name": "run", "arguments": "{}"},
            {"type": "function_call_output", "call_id": said, "output": output},
        ]
    return {"instructions": system, "input": items}


async def run(proxy, outputs, *, route=ROUTES[0], system="You fix code.", **controls):
    """The replies: one more than there are outputs of its tool."""
    shape = dict(zip(ROUTES, (_chat, _messages, _responses), strict=True))[route]
    replies, steps = [], []
    for output in [*outputs, None]:
        body = {"model": "acme/small", **shape(system, "Fix the failing test.", steps)}
        replies.append(await proxy.ask(body, path=f"/api/v1/{route}", **controls))
        steps.append((re.search(r"Answer \d+", replies[-1].body.decode())[0], output))
    return replies


def rules_of(flag):
    """What a pasted flag sets."""
    words, rules = shlex.split(flag), Rules()
    for option, value in zip(words[::2], words[1::2], strict=True):
        rules += presets.load(value) if option == "--preset" else Rules(**{option[2:]: (value,)})
    return rules
