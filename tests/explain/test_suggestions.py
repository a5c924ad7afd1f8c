import random
import shlex
from dataclasses import replace

import pytest

from proxy.decision.rules.pointers import parse_pointers
from tests.client import question
from tests.explain.filling import advised, asking, holding


async def advice(*entries):
    return [(found.paths, len(found.missed)) for found in (await advised(*entries)).field_suggestions]


def agent_turn(run, items):
    items = [{"id": f"{run}-{n}", "role": "user", "content": f"Step {n}"} for n in range(items)]
    return asking(
        {"input": items, "prompt_cache_key": run, "client_metadata": {"run": run}}, route="responses"
    )


async def test_dearest_first_with_what_they_cost(store):
    await holding(*(question(metadata={"user_id": n, "app": 1}) for n in range(4)), store=store)
    await holding(question("B?", user="a"), question("B?", user="b"), store=store, tokens=999)
    dearest, other = (await advised(store=store)).json()["suggestions"]
    assert dearest == {
        "paths": ("/metadata/user_id",),
        "misses": 3,
        "tokensSpent": 30,
        "costUsd": 1.5e-6,
        "flag": "--ignore /metadata/user_id",
        "values": [{"what": "/metadata/user_id", "stored": "0", "sent": "1"}],
    }
    assert (other["paths"], other["tokensSpent"]) == (("/user",), 999)


async def test_array_indices_are_generalised():
    turns = [agent_turn(run, items) for run in "abc" for items in (1, 3)]
    assert await advice(*turns) == [(("/client_metadata/run", "/input/*/id", "/prompt_cache_key"), 4)]


async def test_a_miss_is_put_down_to_the_fewest_paths_and_counted_once():
    users = [question(user=n, trace=n % 20) for n in range(40)]
    assert await advice(*users) == [(("/user",), 20), (("/trace", "/user"), 19)]


@pytest.mark.parametrize(
    "body",
    [
        lambda x: question(x),
        *(
            lambda x, name=name: question(**{name: x})
            for name in (
                "prompt",
                "input",
                "query",
                "system",
                "instructions",
                "model",
                "previous_response_id",
            )
        ),
        lambda x: question(documents=[x]),
        lambda x: question(tools=[{"type": "function", "function": {"name": x}}]),
        lambda x: question(response_format={"type": x}),
        lambda x: question(max_tokens=ord(x)),
        lambda x: question([{"type": "tool_use", "id": "1", "input": {"id": x}}]),
        lambda x: {"input": [{"type": "item_reference", "id": x}]},
        lambda x: {"input": [{"type": "reasoning", "id": x, "summary": []}]},
        lambda x: question(x, user=x),
        *(lambda x, key=key: question(**{key: x}) for key in ("a,b", "*", "a ", "a\n", "\ud83d")),
        lambda x: question(**dict.fromkeys("abcdef", x)),
    ],
)
async def test_what_is_never_suggested(body):
    assert await advice(body("a"), body("b")) == []


@pytest.mark.parametrize(
    "second",
    [
        asking(question(user="b"), session="b"),
        asking(question(user="b"), sample=1),
        asking(question(user="b"), scope="key:b"),
        asking(question(user="b"), intent="b"),
        asking(question(user="b"), query="beta=true"),
        asking(question(user="b", stream=True, stream_options={"x": 1})),
        replace(asking(question(user="b")), replaces=True),
    ],
)
async def test_a_miss_that_the_flag_would_not_have_mended_is_not_counted(second):
    assert await advice(question(user="a"), second) == []


async def test_the_flag_does_not_reach_explicit_params():
    assert await advice(*(asking(question(), intent="plan", params={"pr": n}) for n in (1, 2))) == []


@pytest.mark.parametrize(
    ("first", "second", "path"),
    [
        ({}, {"metadata": {"id": 1}}, "/metadata"),
        ({"metadata": {}}, {"metadata": {"id": 1}}, "/metadata/id"),
        ({"metadata": {"a,b": 1}}, {"metadata": {"a,b": 2}}, "/metadata"),
        ({"flag": True}, {"flag": 1}, "/flag"),
        ({"a/b $(x)'": 1}, {}, "/a~1b $(x)'"),
    ],
)
async def test_the_flag_survives_a_shell_and_mends_the_miss(first, second, path):
    bodies = question(**first), question(**second)
    (found,) = (await advised(*bodies)).field_suggestions
    assert shlex.split(found.flag) == ["--ignore", path]
    assert len({asking(body, ignore=parse_pointers([path])).alias for body in bodies}) == 1


async def test_no_suggestion_promises_more_hits_than_its_flag_gives():
    chance, promised = random.Random(3), 0

    def some(**choices):
        return {name: chance.choice(values) for name, values in choices.items() if chance.random() < 0.7}

    def body():
        items = [some(id=[1, 2], content=["x"]) for _ in range(chance.randrange(1, 3))]
        return {"input": items, **some(user=[1, True, None], meta=[some(a=[1, {}], b=[[1], [2]]), 0])}

    for _ in range(40):
        bodies = list({asking(each).key: each for each in (body() for _ in range(25))}.values())
        for paths, misses in await advice(*bodies):
            assert misses <= len(bodies) - len({asking(each, ignore=paths).alias for each in bodies})
            promised += misses
    assert promised > 100


async def test_a_thousand_askings_of_one_question_are_all_counted_and_no_more_are_read():
    found = (await advised(*(question(user=n) for n in range(1001)))).json()
    assert (found["suggestions"][0]["misses"], found["searched"], found["stoppedEarly"]) == (999, 1000, True)
