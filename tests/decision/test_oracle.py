"""A hit under any rule equals what the model would have said.

The oracle is a scripted model: a function of the whole request, which shares no code with the matcher. It
quotes hidden text in whole or in part, and works out dates. Requests go through the real proxy, in each API.
"""

import random
import re
import uuid
from collections import Counter
from datetime import date, timedelta

import pytest

from tests.decision.apis import FORMS

FOLDERS = ["app", "alpha", "beta", "job-a1", "job-b2", "it's", "my work", "a$b", "x7", "srv"]


def a_path(rng):
    return "/" + "/".join(rng.sample(FOLDERS, rng.choice([1, 2, 2, 3, 3])))


VALUES = {
    "path": a_path,
    "id": lambda rng: str(uuid.UUID(int=rng.getrandbits(128))),
    "hash": lambda rng: f"{rng.getrandbits(48):012x}",
    "order": lambda rng: str(rng.choice([1000, 7342, 25, 900001])),
    "took": lambda rng: f"{rng.randrange(1, 3000) / 100}s",
    "day": lambda rng: str(date(2026, 1, 1) + timedelta(rng.randrange(700))),
    "sent": lambda rng: f"2026-03-05T{rng.randrange(24):02}:{rng.randrange(60):02}:{rng.randrange(60):02}Z",
    "user": lambda rng: rng.choice(["Annie", "Boris", "Annie Lee", "Lee Boris"]),
}


def later(day, days):
    return date.fromisoformat(day) + timedelta(days)


def quoted_for_a_shell(path):
    return "'" + path.replace("'", "'\\''") + "'"


WAYS = [
    *(lambda given, name=name: f"It is {given[name]}." for name in VALUES),
    *(lambda given, name=name: f"{given[name]}_old" for name in VALUES),
    *(lambda given, name=name: f"log{given[name]}".upper() for name in ("id", "hash", "path")),
    lambda given: "rm -r " + given["path"].rpartition("/")[2],
    lambda given: "cd /" + given["path"].split("/")[1],
    lambda given: f"cat {quoted_for_a_shell(given['path'] + '/f.py')}",
    lambda given: "rm -r " + re.sub(r"([ '$])", r"\\\1", given["path"]) + "/build",
    lambda given: f"--- a{given['path']}/f.py\n+++ {given['path']}/f.py",
    lambda given: f"Job {given['id'][:8]} is done.",
    lambda given: f"It ends in {given['id'][-6:]}.",
    lambda given: f"git show {given['hash'][:7]}",
    lambda given: f"About {given['took'][:-1]} seconds.",
    lambda given: f"Booked for {later(given['day'], 1)}.",
    lambda given: f"Due on {later(given['day'], 30):%d %B}.",
    lambda given: f"That is a {later(given['day'], 0):%A}.",
    lambda given: f"tar cf backup{later(given['day'], 1):%Y%m%d}.tar",
    lambda given: f"date{later(given['day'], 1).timetuple()[:3]}",
    lambda given: f"It is {(date(2028, 1, 1) - later(given['day'], 0)).days} days away.",
    lambda given: f"Sent at {given['sent'][11:16]}.",
    lambda given: f"Hello, {given['user'].split()[0]}!",
    # These hold, by chance, what may be a hidden value.
    lambda given: 'get("/app/login")',
    lambda given: '{"cents":1000}',
    lambda given: "The alpha channel is fine, Annie.",
    *[lambda given: "Nothing to add."] * 6,
]


def model(setting, question):
    """Return the text and the tool's arguments. The question picks the two ways of answering."""
    given = dict(line.split(": ", 1) for line in setting.splitlines())
    text, command = (way(given) for way in random.Random(question).choices(WAYS, k=2))
    return text, {"command": command}


def any_rules(rng):
    """Each value is masked or renamed, anywhere or held to the system prompt."""
    by_kind = {"mask": [], "rename": []}
    for name in VALUES:
        by_kind[rng.choice(list(by_kind))].append(name)
    place = rng.choice(["", "(?at=system)", "(?at=/messages/0,/input/0,/system,/systemInstruction/parts/*)"])
    return {kind: f"{place}(?m)^(?:{'|'.join(names)}): (.+)$" for kind, names in by_kind.items() if names}


@pytest.mark.parametrize("form", FORMS, ids=str)
async def test_a_hit_under_any_rule_is_what_the_model_would_have_said(start_proxy, upstream, form):
    proxy = await start_proxy("memory", named_upstreams={"gemini": upstream.url})
    rng, seen = random.Random(str(form)), Counter()
    for number in range(30):
        values, rules = {name: make(rng) for name, make in VALUES.items()}, any_rules(rng)
        for turn in range(5):
            values |= {name: VALUES[name](rng) for name in rng.sample(list(VALUES), rng.choice([1, 2, 8]))}
            asked = "\n".join(f"{name}: {value}" for name, value in values.items()), f"{form} {number}"
            # The first is often stored with no rules, so that they have to reach back to it.
            given = rules if turn or number % 2 else {}
            reply, said = await form.ask(proxy, upstream, *asked, model(*asked), **given)
            assert said == model(*asked), (rules, asked)
            seen[reply.reason or reply.cache] += 1
    assert min(seen["hit"], seen["names"]) > 20, seen
